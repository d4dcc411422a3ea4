"""A question without what only frames it: greetings, who is asking and why, and a few idioms."""

import re

_GREETING = re.compile(
    r'^(?:hi|hey|hello|morning|ok|okay|right|so|sorry)\b(?: there| robot)?[,.!] ', re.I
)
_ON_BEHALF = re.compile(  # Whoever asks is not what is sought.
    r"^(?!wh|how|is |did |does |do |any|the robot )(?:[\w']+ ){1,2}(?:asks|is asking|wonders"
    r'|(?:wants|needs|would like) to know|(needs|is looking for))\b',
    re.I,
)
# The speaker's own circumstances, and then a question
_PREAMBLE = re.compile(r"^(?:before |as |since )?(?:i|we)(?:'m|'re|'ve| )[^.,?!]*[.,!] (.+)", re.I)
_LEANS_BACK = re.compile(
    r'\b(?:it|that|those|them|one|some|why|is there|any ?where|some ?where|take me'
    r'|(?:where|what|how) (?:can|could|should|do|would) (?:i|we))\b(?! (?:i|we) (?:should|need))',
    re.I,
)
_OPENS_A_QUESTION = re.compile(
    r'(?:wh\w+|how|has|have|did|was|were|any\w*|(?:could|would|can) you) ', re.I
)
_IDIOMS = tuple(
    (re.compile(rf'\b(?:{pattern})\b', re.I), plain)
    for pattern, plain in (
        (r'called off', 'canceled'),
        (r'sorry to (?:bother|trouble|disturb) you,? (?:but )?', ''),
        (r'(?:would|do) you mind telling me|let me know', 'tell me'),
        (r'before (?:(?:you|it) gave|giving) up(?! on)', ''),
        (r'before (?:(?:you|it) gave|giving) up on', 'for'),
        (r'(?:that )?(?:i|we) (?:should|need to|ought to) know(?: about)?(?=\W*$)', ''),
        (r'(?:for|to) the (?:morning|day|night|next) (?:crew|shift|team)', ''),
        (r'if any(?:thing)?(?=\W*$)', ''),
    )
)
_ON_THE_SITE = re.compile(r'((?:how many|changed) .*?) ?(?:out )?on (?:the floor|site)\b', re.I)


def bare(question: str) -> str:
    """Return what is asked."""
    text = _GREETING.sub('', ' '.join(question.replace('\u2019', "'").split()))
    if found := _PREAMBLE.match(text):
        stands_alone = _OPENS_A_QUESTION.match(found[1]) and not _LEANS_BACK.search(found[1])
        text = found[1] if stands_alone else text
    text = _ON_BEHALF.sub(lambda found: 'I need' if found[1] else 'tell me', text)
    for idiom, plain in _IDIOMS:
        text = idiom.sub(plain, text)
    return ' '.join(_ON_THE_SITE.sub(r'\1', text).split())
