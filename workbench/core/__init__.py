"""The words that every other package shares: messages, events, proposals, settings and errors."""
