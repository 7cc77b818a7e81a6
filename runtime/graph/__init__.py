"""From a `Pattern` to a LangGraph graph."""
