"""Tells a text with a new cause from one more line of a flood."""

import re
from collections import deque

from memory_node.token_bucket import TokenBucket

# A UUID, an NMEA checksum, hexadecimal, or decimal
NUMBER = re.compile(
    r'\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<=\*)[0-9a-f]{2}\b|0x[0-9a-f]+'
    r'|\b(?=[a-f]*\d)[0-9a-f]{4,}\b(?!\.\d)|[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?'
)
# A number that names a fault or a part, and measures nothing: code 17, motor 2, ttyUSB0, E04
_NAME = (
    r'(?:(?<![a-z])(?:code|errno|err|error|fault|alarm|status|state|id|motor|joint|wheel|axis|servo'
    r'|drive|cell|channel|port|sensor|camera|battery|node)[\s:=#(\["]{1,3}(?:0x[0-9a-f]{1,8}|-?\d{1,5})'
    r'|\b(?![a-f\d]{4,}\b)[a-z][a-z_]*\d{1,3})(?![\w%°]|\.\d|-[0-9a-f]{4})'
    r'(?! (?:[%°]|(?:[mc]?m|m?[sv]|ma|c|hz|rpm|deg)\b))'
)
_NAME_OR_NUMBER = re.compile(f'({_NAME})|{NUMBER.pattern}')
_WORD = re.compile(r'\w+')
_ALARM = re.compile(r'err|fail|fault|fatal|crit|emerg|alarm')
_VARIES_FROM = 5  # The different words in one place that show it to be a variable
_MAX_WORDS = 64
_MAX_TEMPLATES = 64
_TEMPLATES_PER_BURST = 6
_NEW_TEMPLATE_PERIOD = 0.1  # As a share of a template's own period


def cause_of(text: str) -> str:
    """Return an error's text without its measurements, counters and long ids."""
    return _NAME_OR_NUMBER.sub(lambda found: found[1] or '#', text.lower())


class _Template:
    """Texts of one length that differ in few words. It holds the words seen in each place."""

    def __init__(self, words: list[str], limit: TokenBucket) -> None:
        self.limit = limit
        self._places = [{word} for word in words]

    def fits(self, words: list[str], now: float) -> bool:
        """Tell whether a text is of this form. Once it floods, only its variables may differ."""
        if len(words) != len(self._places):
            return False
        new = sum(
            word not in seen and (len(seen) < _VARIES_FROM or bool(_ALARM.search(word)))
            for word, seen in zip(words, self._places, strict=True)
        )
        return new <= (max(1, len(words) // 3) if self.limit.has(1, now) else 0)

    def learn(self, words: list[str]) -> None:
        """Add a text's words."""
        for word, seen in zip(words, self._places, strict=True):
            if len(seen) < _MAX_WORDS:
                seen.add(word)


class FloodLimit:
    """Limits one source's different texts, for each template on its own.

    A template gets `burst` texts and then one each `period` seconds, so a flood of one leaves room
    for another. A far looser limit on new templates bounds a source of random text.
    """

    def __init__(self, burst: int, period: float) -> None:
        self._rate = burst, period
        self._templates: deque[_Template] = deque(maxlen=_MAX_TEMPLATES)
        self._new = TokenBucket(burst * _TEMPLATES_PER_BURST, period * _NEW_TEMPLATE_PERIOD)

    def admits(self, text: str, now: float) -> bool:
        """Tell whether a text may be stored, and if so count it."""
        words = _WORD.findall(text)
        template = next((one for one in self._templates if one.fits(words, now)), None)
        if template:
            self._templates.remove(template)
        elif self._new.take(now):
            template = _Template(words, TokenBucket(*self._rate))
        else:
            return False
        self._templates.appendleft(template)
        template.learn(words)
        return template.limit.take(now)
