"""Users' files of code: how they are loaded, the ABI of those in C++, and AI CPU kernels."""
