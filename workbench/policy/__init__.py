"""Decides whether a call runs unasked."""
