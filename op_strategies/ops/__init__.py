"""The built-in operators, one module for each family. The catalogue imports them all."""
