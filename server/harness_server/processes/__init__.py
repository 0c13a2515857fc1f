"""Running programs: commands and jobs, their output, the sandbox, and clean-up when the daemon dies."""
