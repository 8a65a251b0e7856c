"""From the graph to regions for the AI Core, and from their calls to fused kernels."""
