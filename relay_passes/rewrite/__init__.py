"""Patterns over the graph, and the loop that applies rules."""
