"""Saving finished work, and resuming from it."""
