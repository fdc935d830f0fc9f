"""The message format: decoding, validation and row conversion. No module here does I/O."""
