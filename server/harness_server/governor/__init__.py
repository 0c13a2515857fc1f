"""What the daemon makes of a turn: checks, loops and plans. These are folds and pure decisions."""
