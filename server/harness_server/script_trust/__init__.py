"""Detects when a hook or an MCP server would run, outside the sandbox, code that a model has changed."""
