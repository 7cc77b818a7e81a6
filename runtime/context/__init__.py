"""Keeping prompts inside the context window, with nothing lost in silence."""
