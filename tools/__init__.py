"""Ready tools and puzzles."""
