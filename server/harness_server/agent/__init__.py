"""The agent: the loop that runs a turn, and the steps that it calls."""
