"""Skills and command files: finding them, and turning them into text for the model."""
