"""SQL generation. Nothing here connects to BigQuery."""
