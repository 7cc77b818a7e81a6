"""Other graphs, and judges, inside a run."""
