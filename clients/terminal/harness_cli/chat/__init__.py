"""The inline chat. What is finished goes to the scrollback; only what still moves is redrawn."""
