"""What a worker knows: the release, recent events, catalogue changes, and what it has yet to write."""
