"""Tree of Thoughts: its nodes, and what they ask of the model."""
