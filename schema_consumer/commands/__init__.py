"""The implementations of the subcommands."""
