"""The earlier path of `op_strategies.kernels.vector`."""
