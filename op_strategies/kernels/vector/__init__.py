"""Programs for the vector unit: scalar formulas as tile instructions, and kernels made of them."""
