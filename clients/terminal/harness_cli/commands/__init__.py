"""The subcommands of `harness`, a module for each group."""
