"""What `memctl mcp` runs. Only `tools` needs the MCP SDK."""
