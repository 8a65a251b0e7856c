"""The vendor's interfaces: headers and a library for C and C++, and ATC's options."""
