"""Settings, workspace paths and table locations."""
