"""AGENTS.md and CLAUDE.md: finding them, their imports and limits, and the block that the model gets."""
