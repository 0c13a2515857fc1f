"""The pure part of hooks: which apply, what they are told, and what their answers mean."""
