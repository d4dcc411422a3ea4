"""The kind of a question: likely by the classifier, and with a use for as many words as can be."""

from dataclasses import replace

from memory_node.questions import classifier
from memory_node.questions.classifier import OTHER
from memory_node.questions.examples import ACTION, FRAME, PLACE, SUBJECT, Heading
from memory_node.questions.operators import foreign
from memory_node.questions.reading import FAMILIES, LOOKING, Reading
from memory_node.text.lexicon import Class

_NEEDS = {'place': PLACE, 'route': PLACE, 'state': SUBJECT}
_RIVALS, _HOPELESS = 4, 0.01
_UNEXPLAINED = 0.25  # What each word that a kind has no use for leaves of its probability


def heading_of(reading: Reading) -> tuple[Heading, float]:
    """Return the best heading whose names the question has, and how sure its kind is."""
    possible, of_kinds = _chances(reading), dict[str, float]()
    best: dict[str, Heading] = {}
    for heading in sorted(possible, key=possible.__getitem__):
        of_kinds[heading.kind] = of_kinds.get(heading.kind, 0.0) + possible[heading]
        best[heading.kind] = heading
    ranked = sorted(of_kinds, key=lambda kind: (-of_kinds[kind], kind))
    rivals = [one for one in ranked[:_RIVALS] if of_kinds[one] >= _HOPELESS * of_kinds[ranked[0]]]
    if len(rivals) > 1:
        left = {
            kind: _unexplained(replace(reading, form=best[kind].form).as_kind(kind))
            for kind in rivals
        }
        for kind in ranked:
            of_kinds[kind] *= _UNEXPLAINED ** (left.get(kind, left[ranked[0]]) - min(left.values()))
    kind = max(rivals, key=of_kinds.__getitem__)
    alike = (kinds for kinds in (*FAMILIES, (kind,)) if kind in kinds)
    sureness = max(sum(of_kinds.get(one, 0.0) for one in kinds) for kinds in alike)
    return best[kind], sureness / max(sum(of_kinds.values()), 1e-9)


def _chances(reading: Reading) -> dict[Heading, float]:
    assert reading.classifier is not None
    roles, known = [FRAME] * len(reading.tokens), classifier.frames()
    # Going to a place is named after it, and says no more of the question than the place does.
    names = {
        r: at for r, at in reading.named.items() if r != ACTION or at != reading.named.get(PLACE)
    }
    for role, positions in (*names.items(), (PLACE, reading.origin | reading.other_at)):
        # An action that is called 'go' or 'charge' is most often that plain word.
        is_plain = role == ACTION and all(
            known.has('', reading.tokens[at].term) for at in positions
        )
        for at in () if is_plain else positions:
            roles[at] = role
    chances = reading.classifier.chances(reading.tokens, roles, names, reading.phrase)
    return {
        heading: chance
        for heading, chance in zip(classifier.headings(), chances.tolist(), strict=True)
        if _NEEDS.get(heading.kind, '') in ('', *reading.named)
    }


def _unexplained(reading: Reading) -> int:
    """Count the words that neither frame such a question, nor can be looked for in memory."""
    tokens, known = reading.tokens, classifier.frames()
    telling = {at for at, token in enumerate(tokens) if token.kind is not Class.FUNCTION}
    if reading.kind == OTHER:
        return sum(not known.has(OTHER, tokens[at].term) for at in telling)
    sought = telling & reading.sought.keys()
    if reading.kind not in LOOKING:
        return len(sought) + len(foreign(reading))
    is_aimless = not (sought or reading.named) and reading.kind not in ('contents', 'changes')
    return len(sought - reading.stored) + len(foreign(reading)) + is_aimless
