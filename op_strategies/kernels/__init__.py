"""The kernels that several operators share, one folder for each kind."""
