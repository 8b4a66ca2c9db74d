"""The widget that shows a diff."""
