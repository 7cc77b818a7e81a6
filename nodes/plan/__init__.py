"""Plan-execute-reflect: one file a role."""
