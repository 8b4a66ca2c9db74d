"""The conversation: a window of the log, folded into sections and laid out as one document."""
