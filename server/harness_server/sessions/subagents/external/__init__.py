"""Outside agents, which do a child session's work over ACP."""
