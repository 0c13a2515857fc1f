"""The interactive terminal chat. Finished output goes to the scrollback, and only live rows are redrawn."""
