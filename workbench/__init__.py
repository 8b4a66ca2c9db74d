"""Workbench: a coding agent that works on a folder while its user watches and decides."""

__version__ = "0.1.0"
