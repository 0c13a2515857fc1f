"""Small utilities that know nothing of sessions: text, diffs, images and safe file access."""
