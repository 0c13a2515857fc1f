"""Gets a small model back to work when it stops short of its task."""
