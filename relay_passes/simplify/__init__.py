"""Rewrites that make a graph cheaper, one family of rules a file."""
