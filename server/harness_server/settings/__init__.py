"""The user's `config.toml` and saved keys, and a project's own settings."""
