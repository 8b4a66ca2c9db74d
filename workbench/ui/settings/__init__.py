"""Dialogs that change settings."""
