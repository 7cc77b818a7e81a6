"""Readers of CSV text."""
