"""Job definitions: the model, the YAML format and its validation."""
