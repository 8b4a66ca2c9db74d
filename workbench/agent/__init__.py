"""The loop and the call path; wires a run together."""
