"""Stored runs: one log a run, shared blobs, and an index that can be rebuilt."""
