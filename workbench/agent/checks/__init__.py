"""Runs the project's check: on the ticked hunks, at the end of an exchange, and on checkpoints."""
