"""Reflexion: its nodes, and the memory that outlives a run."""
