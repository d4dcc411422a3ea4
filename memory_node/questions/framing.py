"""A question without what only frames it: greetings, and who is asking and why."""

import re

from memory_node.text import terms
from memory_node.text.lexicon import Class

_GREETING = re.compile(
    r'^(?:(?:hi|hey|hello|(?:good )?(?:morning|evening'
    r'|afternoon)|ok|okay|right|so|sorry|please|well'
    r'|thanks|cheers|great|also|just checking)\b(?: there| robot)?[,.!]+ )*(?:and (?=\w))?',
    re.I,
)
_POLITELY = re.compile(
    r'^(?:please )?(?:(?:can|could|would|will) you (?:please |just )?'
    r'(?:tell me|remind me|check|find out|confirm|say)'
    r'|(?:do|would) you (?:happen to )?know|i (?:was wondering|wonder|want to know|need to know))'
    r',? (?=(?:wh(?!ether)\w+|how)\b)',
    re.I,
)
_ON_BEHALF = re.compile(  # Whoever asks is not what is sought.
    r"^(?!wh|how|is |did |does |do |any|the robot )(?:[\w']+ "
    r'){1,2}(?:asks|(?:is|are) asking|wonders'
    r'|(?:wants?|needs?|would like) to know|(needs|is looking '
    r'for|wants(?: to see)?(?= (?:the|an?) )))\b',
    re.I,
)
_HEARSAY = re.compile(
    r"^(?!wh|how|is |did |does |do |has |have |was |any|the robot |you |it )(?:[\w']+ ){1,3}"
    r'(?:reckons?|said|told me|tells me|mentioned|heard)(?: that| something about)? (?=.*[.,] \w)',
    re.I,
)
_WHOM_TO_TELL = re.compile(r'\b(?:warn|tell|brief) (?!me\b|us\b)(?:\w+ ){1,3}about(?=\W*$)', re.I)
# The speaker's own circumstances or a remark, and then a question
_PREAMBLE = re.compile(
    r"^(?:before |as |since )?(?:(?:i|we|my|our)(?:'m|'re|'ve| )|there(?:'s| is| are| was) )"
    r'[^.,?!]*[.,!]+ (?:so |but )?(.+)',
    re.I,
)
_HAS_A_VERB = re.compile(
    r'\b(?:any\w*|is|are|was|were|did|do|does|has|have|can'
    r"|could|would|went|\w+ed|\w+'s|whats|wheres)\b",
    re.I,
)
_LEANS_BACK = re.compile(
    r'\b(?:it|that|those|them|they|there(?=\W*$)|one|some'
    r'|why|is there|any ?where|some ?where|take me'
    r'|(?:where|what|how) (?:can|could|should|do|would) (?:i|we))\b(?! (?:i|we) (?:should|need))',
    re.I,
)
_OPENS_A_QUESTION = re.compile(
    r'(?:wh\w+|how|has|have|did|was|were|are|any\w*|(?:could|would|can|do) you)\b', re.I
)
# A question, and then why it is asked
_AFTERTHOUGHT = re.compile(
    r"(.+?\w)(?:[,.?!]+| -| because| cos) ((?:i|we|my|our)(?:'m|'re|'ve|'d|'ll| )"
    r"|(?:it'?s|they'?re) not |you (?:look|seem|sound) |[\w' ]+ (?:is "
    r'asking|is looking for|wants to know))([^,.?!]*)\W*$',
    re.I,
)
_NARROWS = re.compile(
    r'\b(?:mean|meant|ones?|only|think|put|saw|last|the other'
    r'|(?:left|wh\w+)(?! (?:i|it)\b)|if|know)\b',
    re.I,
)
_ASKS_FOR_A_MEANS = re.compile(r'\b(?:can|could|should|would|do) (?:i|we)\b|\b(?:any|some)\w', re.I)
_ON_THE_SITE = re.compile(r'((?:how many|changed|new) .*?) ?(?:out )?on (?:the floor|site)\b', re.I)


def bare(question: str) -> str:
    """Return what is asked."""
    text = _GREETING.sub('', ' '.join(question.replace('\u2019', "'").split()))
    text = _HEARSAY.sub('', text)
    if found := _PREAMBLE.match(text):
        stands_alone = _OPENS_A_QUESTION.match(found[1]) and not _LEANS_BACK.search(found[1])
        text = found[1] if stands_alone and _HAS_A_VERB.search(found[1]) else text
    if (found := _AFTERTHOUGHT.match(text)) and _is_aside(found[1], found[3]):
        text = found[1]
    text = _ON_BEHALF.sub(lambda found: 'I need' if found[1] else 'tell me', text)
    text = _WHOM_TO_TELL.sub('report', _POLITELY.sub('', text))
    return ' '.join(_ON_THE_SITE.sub(r'\1', text).split())


def _is_aside(asked: str, added: str) -> bool:
    """Tell words that give a reason for a question from those that say more of what it seeks."""
    first, second = (
        {token.term for token in terms.tokens(one) if token.kind is Class.NOUN}
        for one in (asked, added)
    )
    is_bound = _NARROWS.search(added) or _ASKS_FOR_A_MEANS.search(asked) or first & second
    return bool(_OPENS_A_QUESTION.match(asked)) and not is_bound
