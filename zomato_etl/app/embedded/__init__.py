"""The embedded Spark and Hive server, which the CLI calls the warehouse."""
