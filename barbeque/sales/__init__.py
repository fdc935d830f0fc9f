"""Reading sales CSV files and loading them into BigQuery."""
