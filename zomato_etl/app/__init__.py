"""The Python code of the job. It is divided into layers; see docs/architecture.md."""
