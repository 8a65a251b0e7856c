"""Every function of this folder. Written by `tvm-ascend es generate`."""

if __package__:
    from .es_CoreAdd import CoreAdd
else:
    from es_CoreAdd import CoreAdd

__all__ = ['CoreAdd']
