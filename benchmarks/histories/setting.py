"""The words of one setting, read from the text files in settings/."""

import re
from pathlib import Path

Setting = dict[str, list[str]]
USUAL = ('warehouse', 'drone')
OWN_WORDINGS = 'hospital'  # Its questions are worded unlike those of the others.
_FOLDER = Path(__file__).parent / 'settings'


def load(name: str) -> Setting:
    """Return the entries under each [heading]. A line ends an entry, and so does a semicolon."""
    wordings = f'{name}_wordings' if name == OWN_WORDINGS else 'wordings'
    setting: Setting = {}
    entries: list[str] = []
    for file in (name, wordings):
        for line in (_FOLDER / f'{file}.txt').read_text().splitlines():
            if line.startswith('['):
                entries = setting.setdefault(line.strip('[]'), [])
            elif line and not line.startswith('#'):
                entries += line.split('; ')
    return setting


def rows(setting: Setting, heading: str) -> list[list[str]]:
    """Return entries that have several columns."""
    return [entry.split(' | ') for entry in setting[heading]]


def numbered(name: str) -> bool:
    """Tell whether a name ends in a number, and so takes neither article nor plural."""
    return name[-1].isdigit()


def a(name: str) -> str:
    """Return a name with its indefinite article."""
    return name if numbered(name) else f'{"an" if name[0] in "aeiou" else "a"} {name}'


def the(name: str) -> str:
    """Return a name with its definite article."""
    return name if numbered(name) else f'the {name}'


def plural(name: str) -> str:
    """Return a name's regular plural."""
    if numbered(name):
        return name
    if re.search('[^aeiou]y$', name):
        return name[:-1] + 'ies'
    return name + ('es' if re.search('(s|x|ch|sh)$', name) else 's')


def forms(name: str) -> dict[str, str]:
    """Return the slots by which a sentence can name a thing."""
    return {'thing': name, 'a': a(name), 'the': the(name), 'things': plural(name)}


def sentence(form: str, **slots: object) -> str:
    """Fill a form, and begin it with a capital."""
    text = form.format(**slots)
    return text[0].upper() + text[1:]
