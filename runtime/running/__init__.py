"""What a run holds while its nodes work: its settings, its budget and its ending."""
