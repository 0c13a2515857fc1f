"""`/review`: a subagent reviews a change in git, and reports ranked findings."""
