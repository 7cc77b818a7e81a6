"""What runs any pattern, and knows none."""
