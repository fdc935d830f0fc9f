"""Find, decode and check the input files."""
