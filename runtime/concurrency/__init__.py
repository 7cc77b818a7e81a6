"""Running one coroutine under both `invoke` and `ainvoke`, and jobs side by side."""
