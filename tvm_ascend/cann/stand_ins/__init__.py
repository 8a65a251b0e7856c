"""Modules with the vendor's names. `tvm-ascend env` puts this folder on PYTHONPATH."""
