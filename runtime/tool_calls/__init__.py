"""Calling a tool, with approval, `once` and a time limit."""
