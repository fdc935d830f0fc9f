"""Parsers of input files and file names. They use neither settings nor state."""
