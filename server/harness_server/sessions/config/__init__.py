"""Resolves a session's settings, rules, hooks, secrets and MCP servers."""
