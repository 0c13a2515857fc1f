"""A session's dealings with the editors that have its files open."""
