"""The cues in a question to the kind of answer that it wants."""

import re

BEFORE = r'before|prior to|preced\w+|leading up to|led up to|ahead of|in the run-up to|earlier than'
AFTER = (
    r'after(?:wards?)?|follow(?:ed|ing|s)|subsequent to|in the wake of'
    r'|(?:react|respond)\w* to|later than'
)

_CUES = {
    'count': (
        r'how (?:many|often|frequently)|(?:number|count|total|tally|amount|quantity) of|count|tally'
        r'|add up|total'
    ),
    'nearest': r'nearest|closest|nearer|closer|how (?:far|close)|shortest distance|least far',
    'earliest': r'first|earliest|oldest|initial(?:ly)?|original(?:ly)?',
    'latest': r'last|latest|newest|freshest|(?:most )?recent(?:ly)?|lately|final|most current',
    'history': (
        r'(?<!since )(?:when|where(?:abouts)?)|what (?:time|day|hour)|how long ago|ever'
        r'|(?:last|first) time'
    ),
    'sighting': (
        r'where(?:abouts)?|when|still|ever|any\w*|there|what (?:time|did|have|has|was)|how long'
        r'|happen\w*|occur\w*|go\w* on|went on|took place|locat\w+|position|find|found|show|list'
        r'|look\w* for|see|seen|saw|sight\w*|spot\w*|observ\w+|detect\w*|notic\w+|remember'
        r'|record\w*|report\w*|know (?:about|of)|tell (?:me|us) about'
        r'|(?:wrong|up|the matter) with'
        r'|^\W*(?:have|has|had|did|is|are|was|were|do|does)'
    ),
    'events': r'happen\w*|occur\w*|going on|went on|see|seen|saw|events?|activity',
    'failure': (
        r'fail\w*|abort\w*|wrong|unsuccessful\w*|problems?|trouble|issues?|errors?|stuck|botch\w*'
        r"|can(?:no|')t|couldn't|won't|unable|(?:not|never|\w+n't) (?:work\w*|succeed\w*|manage)"
        r'|broke down'
    ),
    'success': (
        r"(?<!not )(?<!n't )(?<!never )"
        r'(?:succe\w+|work(?:s|ed)?|complet\w+|manag\w+|finish\w*|pull\w* off)'
    ),
    'canceled': r'cancel\w*|called off',
    'remedy': (
        r'fix(?:e[ds]|ing)?|(?:re)?solv\w+|resolution|cured?|remed\w+|overc[ao]me|recover\w*'
        r'|sort(?:ed)? (?:\w+ )?out|solution|workaround|work around|lessons?|learn\w*|advice|advise'
        r'|tips?|troubleshoot\w*|recommend\w*|suggest\w*|did the trick|get (?:past|around|rid of)'
        r'|what(?: \w+){0,3} (?:worked|works|helped|helps)|what went wrong|rectif\w+|repair\w*'
        r'|what (?:made|got) .*(?:work|succeed|going)\w*|how did \w+ (?:\w+ly )?manage'
        r'|how (?:did|do|can) \w+ (?:\w+ly )?(?:get|make) .*\bwork(?:ing)?'
        r'|(?:deal|dealt|cope|coped) with|how (?:did|do|should) \w+ handle|differently'
        r'|what (?:should|can|do) \w+ (?:do|try) (?:if|when|about)|what did it take'
        r"|why \w+(?:n't| not) .*\b(?:work|succeed)"
    ),
    'enquiry': r'what|how|why|which|should|help',
    'rate': (
        r'rates?|ratio|track record|reliab\w+|dependab\w+|how (?:successful|likely|well)|likel\w+'
        r'|fraction|percent\w*|proportion|share of|odds|chances?(?! upon)|probabilit\w+|statistics?'
        r'|stats|outcomes?|usually|typically|normally|generally|tend\w*|perform\w*|fared?|score'
        r'|how often (?:do|does|is|are|you)|successes and failures|batting average'
        r'|how (?:do|does|have|has) .* (?:go|gone|turn out)(?! to)(?! from)(?! back)'
    ),
    'route': (
        r'way|routes?|path(?:way)?|directions?|reach\w*|accessible|navigat\w+|itinerary|waypoints'
        r'|(?:get|got|getting|go|going|went|drive|drove|fly|flew|travel\w*|head|return|walk|arrive'
        r'|proceed|move|(?:take|lead|guide|bring|steer|direct|walk|get) (?:me|us))'
        r'(?: back| over| through)? (?:to|at|there)|trajectory|course to'
    ),
    'cause': (
        r'caus(?:e|ed|es|ing)|why|reasons?|(?:led|lead|leads) to|trigger(?:ed)?(?! ?\W*$)'
        r'|(?:come|came|bring|brought) about|chain of'
        r'|behind(?= the \w+( \w+)?\W*$)(?<=\bwas behind)'
        r'|responsible|to blame|set off|prompted|resulted in|origin of|due to|explain|root'
    ),
    'before': rf'(?:{BEFORE})(?! ?\W*$)',
    'after': AFTER,
    'state': r'state|status|condition|still|currently|now|situation|latest on|update|news',
    'where': r'where(?:abouts)?|locat\w+|position',
}
_COMPILED = {
    name: re.compile(rf'(?<!\w)(?:{pattern})(?!\w)', re.IGNORECASE)
    for name, pattern in _CUES.items()
}
_OF_THE_PAST = re.compile(
    r'\b(?:did|saw|seen|spotted|was|were|when|times|often|last|first|ever|sightings?)\b(?! aid)',
    re.I,
)
_STILL = re.compile(
    r'\bstill (?:there|here|around|present|at|in|on|by|near|where)\b'
    r'|\b(?:gone|(?:been |re)?moved)\W*$',
    re.I,
)
_WHERE = re.compile(
    r'\b(?:where(?:abouts)?|locat(?:e|ion)|position of|find|how (?:many|far|close)|number of|count'
    r'|nearest|closest|(?:is|are) there)\b',
    re.I,
)


def of_objects(question: str) -> str:
    """Return 'still' or 'where' for a question of how things are now, and otherwise ''."""
    if _STILL.search(question):
        return 'still'
    return 'where' if _WHERE.search(question) and not _OF_THE_PAST.search(question) else ''


def cues(text: str) -> set[str]:
    """Return the names of all the cues in a question."""
    return {name for name, pattern in _COMPILED.items() if pattern.search(text)}
