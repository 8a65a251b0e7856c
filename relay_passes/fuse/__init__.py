"""Rewrites that make one operator of several, one family of rules a file."""
