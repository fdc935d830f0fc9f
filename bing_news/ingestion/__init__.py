"""Fetch sources, parse their responses and store them under `raw/`."""
