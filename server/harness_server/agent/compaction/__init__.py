"""Makes room in the model's window. The log keeps everything."""
