"""MCP servers as sources of tools. `source` is the way in, and loads the SDK only when it runs."""
