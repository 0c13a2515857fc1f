"""What users do with a session's file changes: diff, undo, redo and its worktree."""
