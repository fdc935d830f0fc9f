"""What two or more pipelines share."""

__version__ = "0.2.0"
