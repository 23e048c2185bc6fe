"""Timed logs, played as a site would see them."""
