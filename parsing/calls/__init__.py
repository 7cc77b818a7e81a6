"""Readers of tool calls."""
