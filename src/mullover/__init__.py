"""Reasoning patterns as LangGraph graphs with one input, one result and one budget."""
