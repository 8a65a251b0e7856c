"""The kernel language: the builder, schedules, and the tile program that both become."""
