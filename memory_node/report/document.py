"""Joins the page's HTML, CSS and scripts with a memory's contents into one file."""

import base64
import hashlib
import json
from importlib import resources
from string import Template
from typing import Any

# They share one scope, and each uses only those before it.
_SCRIPTS = ('elements', 'memory', 'map', 'timeline', 'cards', 'detail', 'main')


def render(contents: dict[str, Any]) -> str:
    """Return the HTML. Its content security policy allows only its own script and style."""
    script = '\n'.join(["'use strict';", *(_file(f'{name}.js') for name in _SCRIPTS)])
    style = _file('report.css')
    # Without a '<', stored text can neither end its element nor open a comment in it.
    data = json.dumps(contents, separators=(',', ':'), allow_nan=False).replace('<', '\\u003c')
    return Template(_file('report.html')).substitute(
        script=script, script_hash=_hash(script), style=style, style_hash=_hash(style), data=data
    )


def _file(name: str) -> str:
    return (resources.files('memory_node.report') / 'page' / name).read_text(encoding='utf-8')


def _hash(source: str) -> str:
    return 'sha256-' + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
