"""The node functions and prompts of each pattern."""
