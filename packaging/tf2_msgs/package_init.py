"""TFMessage alone, for pip installs. A full tf2_msgs on PYTHONPATH is imported instead.

Its libraries have the names of the full package's, so they are kept off LD_LIBRARY_PATH, where any
program might load them. Once they are loaded from here, ROS finds them by name in this process.
"""

import ctypes
from pathlib import Path

# By name, each comes after those that it needs.
for _library in sorted(Path(__file__).with_name('lib').glob('*.so')):
    ctypes.CDLL(str(_library))
