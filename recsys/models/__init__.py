"""The backbone that every arm shares: its models, their ensemble, and the search for their settings."""
