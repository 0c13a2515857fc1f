"""The tools that the model can call, and their shared parts. `builtin/` has one file for each tool."""
