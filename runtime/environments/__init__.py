"""Tries that can be undone, in environments that several runs may share."""
