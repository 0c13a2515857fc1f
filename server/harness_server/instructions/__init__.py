"""AGENTS.md and CLAUDE.md, from finding them to the block that the model gets; and subagents' roles."""
