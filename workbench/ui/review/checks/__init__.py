"""Check before Apply: what the check runs on, its result in a review, and its settings."""
