"""What the model is sent besides the conversation: the system prompt, instruction files and indexes."""
