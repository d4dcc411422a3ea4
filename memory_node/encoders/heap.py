"""Returning freed heap memory to the operating system."""

import ctypes


def trim() -> None:
    """Call `malloc_trim`, without which glibc keeps most freed memory."""
    if malloc_trim := getattr(ctypes.CDLL(None), 'malloc_trim', None):
        malloc_trim(0)
