"""Giving freed memory back to the system."""

import ctypes


def trim() -> None:
    """glibc keeps what was freed unless it is asked."""
    if malloc_trim := getattr(ctypes.CDLL(None), 'malloc_trim', None):
        malloc_trim(0)
