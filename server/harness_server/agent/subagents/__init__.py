"""A turn's `delegate` calls, and merging a subagent's worktree."""
