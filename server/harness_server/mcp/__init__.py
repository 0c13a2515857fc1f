"""MCP servers, and their tools as a session's own.

`connection`, `lenient`, `http`, `oauth` and `login` load the `mcp` package, so import them on first use.
"""
