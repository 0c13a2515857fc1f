"""External agents, which do a subagent session's work over ACP."""
