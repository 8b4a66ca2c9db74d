"""Runs the hooks and tools that users write, in a helper process."""
