"""The HTTP and MCP front of `mullover serve`."""
