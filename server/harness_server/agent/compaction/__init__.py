"""Shortens the conversation to fit the model's context window. The log keeps everything."""
