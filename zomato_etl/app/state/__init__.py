"""The SQLite state database and the archive manifest."""
