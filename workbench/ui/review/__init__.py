"""The approval panel, and the diff in which edits are reviewed."""
