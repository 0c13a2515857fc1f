"""The user's `config.toml` and saved keys."""
