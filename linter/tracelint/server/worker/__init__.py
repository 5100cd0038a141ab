"""What runs in a worker process: the linter, and the questions about its model."""
