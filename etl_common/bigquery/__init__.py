"""The BigQuery client, error classification and type names."""
