"""The implementation and the terminal output of the subcommands."""
