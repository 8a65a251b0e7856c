"""The editable graph as code written for CANN sees it, for its Python and its C++ alike."""
