"""Reflexion: its nodes, and the model's grade for an answer."""
