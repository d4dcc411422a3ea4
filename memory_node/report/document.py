"""Joins the page's HTML, CSS and scripts into one document."""

import base64
import hashlib
import json
from importlib import resources
from string import Template
from typing import Any

from memory_node.text.lexicon import BASE_FORMS

# They share one scope. As it loads, each uses only those before it.
_SCRIPTS = (
    *('elements', 'times', 'words', 'address', 'memory', 'stacks', 'gestures', 'map', 'timeline'),
    *('cards', 'detail', 'notices', 'lists', 'main'),
)
_OF_A_FILE = ('file',)
_OF_A_SERVER = ('server', 'asking', 'editing', 'live')


def render(contents: dict[str, Any]) -> str:
    """Return a report. Its content security policy allows only its own script and style."""
    return _document(_OF_A_FILE, 'img-src data:', contents)


def render_live() -> str:
    """Return the live page. It holds nothing of the memory, and may ask only its own server."""
    return _document(_OF_A_SERVER, "img-src data: 'self'; connect-src 'self'", None)


def _document(scripts: tuple[str, ...], allowed: str, contents: dict[str, Any] | None) -> str:
    forms = f'const BASE_FORMS = new Map({_as_json(sorted(BASE_FORMS.items()))});'
    files = (_file(f'{name}.js') for name in (*_SCRIPTS, *scripts))
    script, style = '\n'.join(["'use strict';", forms, *files]), _file('report.css')
    policy = (
        f"default-src 'none'; {allowed}; style-src '{_hash(style)}'; "
        f"script-src '{_hash(script)}'; base-uri 'none'; form-action 'none'"
    )
    return Template(_file('report.html')).substitute(
        policy=policy, script=script, style=style, data=_as_json(contents)
    )


def _as_json(value: Any) -> str:
    """Without a '<', stored text can neither end its element nor open a comment in it."""
    return json.dumps(value, separators=(',', ':'), allow_nan=False).replace('<', '\\u003c')


def _file(name: str) -> str:
    return (resources.files('memory_node.report') / 'page' / name).read_text(encoding='utf-8')


def _hash(source: str) -> str:
    return 'sha256-' + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
