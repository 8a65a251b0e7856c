"""For the author of an operator: a project to start from, its functions, and a run alone."""
