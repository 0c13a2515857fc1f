"""Loaded sessions: their logs, config, subagents and subscribers."""
