"""BigQuery API calls and table metadata."""
