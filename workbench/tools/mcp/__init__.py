"""MCP servers and their tools. The SDK takes a second to import, so only `server.py` does, and late."""
