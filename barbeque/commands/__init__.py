"""The subcommands of `bbq`. They import the BigQuery libraries only when they connect."""
