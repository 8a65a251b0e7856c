"""The use-def graph, with its reader from Relax and its writer."""
