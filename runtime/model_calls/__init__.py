"""Calling a model, inside the budget and around what providers refuse."""
