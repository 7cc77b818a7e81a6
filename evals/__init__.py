"""Task files, grading and comparison."""
