"""MCP servers, and their tools as a session's own.

`link`, `mending`, `http`, `oauth` and `login` load the `mcp` package, so import them on first use.
"""
