"""The window among other programs: launches, quitting, notifications, and what outlasts a restart."""
