"""Where the user types, and what stands above it."""
