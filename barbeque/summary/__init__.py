"""Planning and writing summary tables."""
