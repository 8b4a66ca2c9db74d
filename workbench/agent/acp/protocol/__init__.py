"""Speaks the protocol with an agent's process, on the official SDK."""
