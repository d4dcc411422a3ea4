"""What kind of answer a question wants, from the words that frame it."""

import re

_WE = r'(?:i|we|you|one|it|the \w+)'
_MEND = r'fix(?:e[ds]|ing)?|(?:re)?solv\w+|cured?|remed\w+|overc[ao]me|recover\w*|sort(?:ed)? out'
_FAIL = r'fail\w*|abort\w*|(?:went|go|goes|gone) wrong|unsuccessful\w*|problems?|trouble'
_TRAVEL = r'get|got|go|went|reach|drive|drove|fly|flew|navigate|travel|move|return|walk|head|arrive'
BEFORE = r'before|prior to|preced\w+|led (?:up )?to|leading up to|ahead of'
AFTER = r'after|follow\w+|subsequent to'

# The first that fits decides, so the more specific stand first.
_PATTERNS = {
    'rate': (
        r'\b(?:success|failure|fail) (?:rate|ratio|record)|\brate of (?:success|failure)'
        r'|\btrack record|\bhow (?:reliabl|successful|likely|well)|\breliability\b'
        r'|\bwhat (?:fraction|share|percent\w*|proportion)\b|\b(?:odds|chances?) (?:of|that)\b'
        r'|\bhow often (?:does|do|is|are) .*\b(?:succe|fail|work)'
    ),
    'count': (
        r'\bhow (?:many|often|frequently)\b|\b(?:number|count|total|tally) of\b'
        r'|^\W*(?:please )?(?:count|tally)\b|\bcount\W*$|\byou count\b'
    ),
    'lesson': (
        r'\bwhat(?: \w+){0,3} (?:worked|works|helped|helps|did the trick)\b'
        rf'|\b(?:what|which|how)\b.*\b(?:{_MEND})\b'
        r'|\b(?:fix|solution|remedy|workaround) (?:for|to|after)\b'
        r'|\b(?:what|which)\b.*\b(?:tr(?:y|ied)|learn\w*)\b|\blessons?\b|\bwhat went wrong\b'
        rf'|\bwhy\b.*\b(?:{_FAIL})|\bwhat (?:\w+ ){{1,3}}(?:do|done)\b.*\b(?:{_FAIL})'
        rf'|\b(?:{_FAIL})\b.*\bwhat (?:\w+ ){{1,3}}(?:do|done)\b'
        rf'|\bhow\b.*\b(?:to work|working|succeed\w*|get (?:past|around)|deal\w* with|handled?)\b'
        r'|\bwhat (?:made|got)\b.*\b(?:work|succeed)'
    ),
    'route': (
        rf'\bhow (?:(?:do|did|can|could|should|would|does) {_WE}|to)(?: \w+)? (?:{_TRAVEL})\b'
        r'|\b(?:way|route|path|directions?)\b(?: \w+){0,5} to\b|\bwhich (?:way|route|path)\b'
        r'|\b(?:take|lead|guide|get|bring|navigate) (?:me|us)\b.*\bto\b|^\W*navigate to\b'
    ),
    'before': rf'\b(?:what|which|anything|events?|show|list)\b.*\b(?:{BEFORE})\b',
    'after': rf'\b(?:what|which|anything|events?|show|list)\b.*\b(?:{AFTER})\b',
    'nearest': r'\b(?:nearest|closest|nearer|closer)\b|\bhow (?:far|close)\b',
    'earliest': r'\b(?:first|earliest|oldest|initial(?:ly)?|original(?:ly)?)\b',
    'latest': (
        r'\b(?:last|latest|newest|freshest|recent(?:ly)?|lately|final)\b'
        r'|\b(?:where(?:abouts)?|when|still|ever)\b'
        r'|\b(?:what|which) (?:time|day|hour|place|location|position|spot)\b|\bhow long\b'
        r'|\b(?:happen|occur|going on|went on|go on|took place)|\b(?:locate|location|position)\b'
        r'|^\W*(?:have|has|had|did|is|are|was|were|do|does|any\w*|seen)\b'
        r'|\bwhat (?:did|have|has|was)\b'
    ),
}
_COMPILED = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in _PATTERNS.items()}
_ABOUT_HISTORY = re.compile(
    r'(?<!since )\b(?:when|where|what time)\b|\bever\b|\b(?:last|first) time\b', re.IGNORECASE
)


def of(text: str) -> str:
    """Return the kind of a question; '' if nothing in it says."""
    return next((name for name, pattern in _COMPILED.items() if pattern.search(text)), '')


def may_be_of_state(text: str, kind: str) -> bool:
    """Tell whether a question that names something with a state asks for that state."""
    return kind in ('latest', '') and not _ABOUT_HISTORY.search(text)
