"""Running LangChain's middleware around model and tool calls."""
