"""Pure readers of text: JSON, labels, tool calls, scores and answers."""
