"""Hosts another coding agent over the Agent Client Protocol. Start reading at `backend.py`."""
