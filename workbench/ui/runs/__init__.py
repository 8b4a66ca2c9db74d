"""The run browser."""
