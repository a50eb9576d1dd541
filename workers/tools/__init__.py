"""The household's own tools: MCP servers and the shell."""
