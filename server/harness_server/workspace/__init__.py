"""A project's files on disk: walking and watching them, checkpoints, and git worktrees."""
