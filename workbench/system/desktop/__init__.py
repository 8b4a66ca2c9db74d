"""Works with the desktop: its menu, its notifications, and the editor and terminal of the user."""
