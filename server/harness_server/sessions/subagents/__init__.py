"""Creates subagents' sessions and coordinates them with their parent."""
