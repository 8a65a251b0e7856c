"""Turns a graph with symbolic sizes into one of fixed shapes, with room for the largest."""
