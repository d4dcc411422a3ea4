"""The public photos and questions. docs/performance.md says where they come from."""

import json
import os
import sys
from pathlib import Path
from typing import Any


def folder() -> Path:
    """Return the data's folder, or end the run if there is none."""
    beside = Path(__file__).resolve().parents[2] / 'shared' / 'data'
    found = Path(os.environ.get('MEMORY_NODE_DATA', beside))
    if not found.is_dir():
        sys.exit('set MEMORY_NODE_DATA to the folder of public data (see docs/performance.md)')
    return found


def read(name: str) -> Any:
    """Return one of its JSON files."""
    return json.loads((folder() / name).read_text())
