"""What a module needs before the graph passes: an entry, bound parameters, plain Relax."""
