"""The start, the plan and the end of a run."""
