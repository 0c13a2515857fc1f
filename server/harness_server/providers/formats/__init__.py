"""The wire formats of model APIs, one to a file."""
