"""ReAct: its nodes, and the protocols in which a model can be asked for a step."""
