"""Comments on finished work, in the Changes view."""
