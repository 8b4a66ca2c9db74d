"""The event dock."""
