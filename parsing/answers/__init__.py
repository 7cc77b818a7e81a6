"""Readers of answers and scores."""
