"""The subcommands of `bing-news`, their options, and the text that they print."""
