"""Build the tables from the decoded input with PySpark."""
