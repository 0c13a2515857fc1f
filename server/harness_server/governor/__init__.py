"""What the daemon makes of a turn: checks, hooks, loops and plans. These are folds and pure decisions."""
