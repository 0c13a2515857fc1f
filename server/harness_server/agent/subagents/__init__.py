"""Runs a turn's `delegate` calls as subagents, and merges their worktrees."""
