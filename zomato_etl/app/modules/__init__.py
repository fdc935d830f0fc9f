"""The three modules of the job, and the logic that they share."""
