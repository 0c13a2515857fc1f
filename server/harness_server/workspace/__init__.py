"""What the daemon does on the machine: processes, the sandbox, the watcher, checkpoints and worktrees."""
