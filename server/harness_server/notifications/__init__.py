"""Notifies a user who is away that an approval waits, or that a turn has stopped."""
