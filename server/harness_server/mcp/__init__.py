"""The MCP client: it connects to servers and offers their tools to sessions.

`connection`, `lenient`, `http`, `oauth` and `login` load the slow `mcp` package, so import them lazily.
"""
