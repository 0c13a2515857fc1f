"""Loads instruction files (AGENTS.md, CLAUDE.md) for the model, and the role files of subagents."""
