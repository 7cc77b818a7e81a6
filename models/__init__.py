"""Providers and the embedded model."""
