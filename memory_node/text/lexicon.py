"""The little English that search needs: closed word classes, and common verbs and adjectives.

Any word that is not known here is taken for a noun.
"""

from enum import Enum, auto
from functools import lru_cache


def words(text: str) -> frozenset[str]:
    """Return the words of a text as a set."""
    return frozenset(text.split())


STOP_WORDS = words("""
    a about all also am an and any anything are as at be been being by can could did do does for
    from had has have he her here hers him his how i if in into is it its just me might my of on
    onto or our ours she should so some something than that the their theirs them then there these
    they this those to us very was we were what when where which while who whom whose why will with
    would you your yours
""")
PREPOSITIONS = words("""
    above across after against along alongside amid among around atop before behind below beneath
    beside besides between beyond during except inside near nearby next off opposite out outside
    over past per since through throughout till toward towards under underneath until up down upon
    via within
""")
_OTHER_FUNCTION_WORDS = words("""
    again ago ahead almost already always another aside away back because both but each either
    else even ever every few however many may more most much must now often once only other
    overhead please same several soon still such though today too twice whether yesterday yet
""")
NEGATIONS = words('no not never without nor neither cannot')
SEEING_VERBS = words("""
    see spot notice observe find detect sight encounter glimpse locate discover witness meet view
    identify recognise recognize perceive
""")
_VERBS = SEEING_VERBS | words("""
    abort appear approach arrive ask avoid become begin bend block blow break bring bump burn call
    cancel carry catch cause change charge check clean clear climb close collide come complete
    contain continue cover crash cross cut deliver depart detour die dock drift drip drive drop end
    enter exceed exit fail fall feel fill finish fix fly follow get give go grow hang happen head
    hear help hit hold hover inspect keep know land lay lead leak lean leave let lie lift load
    look lose make miss move need obstruct occupy occur open park pass pause pick place protrude
    pull push put reach read record recover remain remember remove repair report resolve rest
    resume retry return reverse rise roll run say seem send set show shut sit skip slip slow solve
    spill stand start stay stick stop succeed take tell think tip touch travel try turn unload use
    visit wait walk want work bind build shake sink split spread swing tear throw wear write
""")
ADJECTIVES = words("""
    adjacent adrift ajar askew asleep astray awake bare blank due evident frozen hidden inbound
    distant far laden nominal obvious operational outbound sideways unsteady upside
    absent active available bad big black blue bright brown busy central cold critical damp dark
    dead deep dirty dry east eastern empty false fast faulty fine flat free front full good gray
    green grey heavy high hot huge idle inner intact large left little long loose loud low
    lower main narrow new normal north northern offline ok okay old online orange outer overdue pink
    present purple quiet ready rear red right rusty safe severe sharp short silver slight small
    south southern stable stationary steady strong sudden tall thick thin tiny true unavailable
    unknown unsafe upper upright vacant visible warm weak west western wet white wide wooden yellow
    abnormal beige dusty flimsy foggy greasy icy inactive major minor moderate muddy oily partial
    cloudy sunny rainy snowy windy stormy smoky noisy crowded
    rough shallow shiny slippery smooth soft sticky tight uneven unusual urgent violet wobbly
""")
COLOURS = words(
    'red orange yellow green blue purple pink brown black white grey gray silver beige violet'
)
_ALSO_ADJECTIVES = words('clean clear close complete cut hit open set shut slow split spread')
# These say what kind of thing the next noun is, as in drop box or lift shaft.
NOUN_VERBS = _VERBS - _ALSO_ADJECTIVES - SEEING_VERBS
_ADJECTIVE_ENDINGS = ('able', 'ible', 'ous', 'ful', 'less', 'ward', 'wards')
# After a noun, these leave it the thing that is meant: a battery level is about the battery.
LIGHT_NOUNS = words("""
    alarm alert area attempt condition count detection error event failure fault goal group
    incident issue level location number observation pile position problem reading row sighting
    spot stack state status success task time unit warning zone
""")
BASE_FORMS = dict(
    pair.split(':')
    for pair in words("""
    children:child feet:foot geese:goose halves:half knives:knife leaves:leaf men:man mice:mouse
    people:person shelves:shelf teeth:tooth women:woman buses:bus gases:gas antennae:antenna
    became:become began:begin begun:begin bent:bend blew:blow blown:blow broke:break broken:break
    brought:bring burnt:burn came:come caught:catch drove:drive driven:drive fell:fall fallen:fall
    felt:feel flew:fly flown:fly found:find gave:give given:give gone:go went:go got:get grew:grow
    grown:grow heard:hear held:hold hung:hang kept:keep knew:know known:know laid:lay led:lead
    lost:lose made:make met:meet ran:run risen:rise said:say sat:sit saw:see seen:see sent:send
    shown:show spilt:spill stood:stand stuck:stick taken:take took:take told:tell torn:tear
    blockage:block blockages:block failure:fail failures:fail leakage:leak spillage:spill
    success:succeed successes:succeed successful:succeed successfully:succeed collision:collide
    lying:lie bound:bind built:build shook:shake shaken:shake sank:sink sunk:sink swung:swing
    threw:throw thrown:throw worn:wear wrote:write written:write collisions:collide grey:gray
    """)
)


class Class(Enum):
    """What part a word plays in a phrase."""

    FUNCTION = auto()
    NEGATION = auto()
    VERB = auto()
    PARTICIPLE = auto()  # A verb, or an adjective where it stands before a noun
    ADJECTIVE = auto()
    LIGHT_NOUN = auto()
    NOUN = auto()
    NAME = auto()  # A number or a letter, as in aisle 3 or bay C


@lru_cache(maxsize=4096)
def class_of(word: str) -> Class:
    """Guess the class of a word in lower case."""
    if word in NEGATIONS:
        return Class.NEGATION
    if word in STOP_WORDS or word in PREPOSITIONS or word in _OTHER_FUNCTION_WORDS:
        return Class.FUNCTION
    if word[0].isdecimal() or len(word) == 1:
        return Class.NAME
    if word in ADJECTIVES or (len(word) > 6 and word.endswith(_ADJECTIVE_ENDINGS)):
        return Class.ADJECTIVE
    if word in LIGHT_NOUNS or singular(word) in LIGHT_NOUNS:
        return Class.LIGHT_NOUN
    if word.endswith(('ed', 'ing')) and len(word) > 5 and not word.endswith('eed'):
        return Class.PARTICIPLE
    if word in BASE_FORMS and BASE_FORMS[word] in _VERBS:
        return Class.PARTICIPLE if word.endswith('n') else Class.VERB
    if word in _VERBS or singular(word) in _VERBS or (word.endswith('ly') and len(word) > 5):
        return Class.VERB
    return Class.VERB if word[:-1] in _VERBS and word.endswith('ed') else Class.NOUN


def singular(word: str) -> str:
    """Return a lower-case word without its plural ending."""
    if word in BASE_FORMS and BASE_FORMS[word] not in _VERBS:
        return BASE_FORMS[word]
    if word.endswith('ies') and len(word) > 4:
        return word[:-3] + 'y'
    if word.endswith(('sses', 'xes', 'ches', 'shes')):
        return word[:-2]
    plural = word.endswith('s') and len(word) > 3 and not word.endswith(('ss', 'us', 'is'))
    return word[:-1] if plural else word
