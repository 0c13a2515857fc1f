"""The built-in tools, one to a file and listed in `builtin.py`, and the parts that they share."""
