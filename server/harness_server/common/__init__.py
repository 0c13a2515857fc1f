"""Small utilities that do not depend on sessions: text, diffs, images and safe file access."""
