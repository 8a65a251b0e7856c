"""Users' kernels for the AI CPU: their context, their log, and their run in blocks."""
