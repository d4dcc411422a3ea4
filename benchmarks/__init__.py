"""Measurements of quality and speed. Run each as `python -m benchmarks.NAME`."""

import os

# Threads that spin on the one core would slow NumPy tenfold, and whatever runs after it.
os.environ.setdefault('OPENBLAS_NUM_THREADS', '1')
