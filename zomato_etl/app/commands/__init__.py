"""The subcommands of `zomato`."""
