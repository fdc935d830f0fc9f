"""The stored format of a lake, and the transaction that changes it."""
