"""What a project's files, and a check's output, say about the check."""
