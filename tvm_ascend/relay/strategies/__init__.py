"""Relay's op strategies, as implementations of our operator records."""
