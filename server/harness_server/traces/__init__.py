"""A session's log, told as a story."""
