"""Apply messages to BigQuery: DDL through REST, and rows through the Storage Write API."""
