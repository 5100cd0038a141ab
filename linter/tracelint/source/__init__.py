"""Bytes to text: gzip, encodings and wrappers, and offsets back to line and column."""
