"""Operator projects in C++, which are built from their sources when they are loaded."""
