"""Plans how to take the changes of a run out of a folder."""
