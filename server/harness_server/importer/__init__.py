"""Imports the user's Claude Code and Codex set-up. Everything here does blocking I/O."""
