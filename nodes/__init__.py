"""What each node does, and the mechanisms that the patterns share."""
