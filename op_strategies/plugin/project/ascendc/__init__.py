"""Ascend C operator projects: folders with `op_host/` and `op_kernel/`."""
