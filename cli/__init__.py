"""Commands, and the terminal and HTML views."""
