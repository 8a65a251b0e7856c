"""The values and files that ATC's options take."""
