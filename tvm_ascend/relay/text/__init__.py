"""Relay's text: its syntax and reader, and what the reader and the printer must agree on."""
