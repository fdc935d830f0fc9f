"""The text encoder of the default scorer."""
