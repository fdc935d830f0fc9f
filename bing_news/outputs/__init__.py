"""What is derived from the table: the dashboard, exports, alerts and the status."""
