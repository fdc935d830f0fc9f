"""The `articles` Delta table: its schema, identity rules, reader and writer."""
