"""Top-k search, and building a user's list from a release."""
