"""Reads a user's file without trusting its size."""

import os

from op_strategies.base.file_use import note_input

_CHUNK_BYTES = 2**20


def read_up_to(path: str | os.PathLike[str], limit: int) -> bytes:
    """The whole file, or more than `limit` bytes of one that is too large or has no end.

    `read(limit + 1)` would reserve that much memory, however short the file.
    """
    note_input(path)
    data = bytearray()
    with open(path, "rb") as file:
        while len(data) <= limit and (chunk := file.read(_CHUNK_BYTES)):
            data += chunk
    return bytes(data)
