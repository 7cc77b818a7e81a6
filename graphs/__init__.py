"""One file a pattern: wiring only."""
