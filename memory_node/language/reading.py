"""Asks the language model for a call, makes that call, and decides how far to trust it."""

import time
from dataclasses import replace
from typing import Any

from memory_node.episode import Episode, passage
from memory_node.errors import InvalidInputError, MemoryNodeError
from memory_node.geometry import Geo, Pose
from memory_node.language.proposal import (
    EXAMPLES,
    INSTRUCTIONS,
    OFFERS,
    SCHEMA,
    Proposal,
    holds_words,
)
from memory_node.memory import Memory, engine_of
from memory_node.query import EVERYTHING, Trait
from memory_node.questions import when as times
from memory_node.reader import Snapshot, listing
from memory_node.results import Answer, Lesson, Outcomes, Route, Situation, State, Story
from memory_node.text import terms, wording

_MAX_NAMES = 15


def second_reading(
    memory: Memory,
    question: str,
    local: Answer,
    *,
    here: Pose | Geo | None,
    namespaces: tuple[str, ...],
    k: int,
    deadline: float | None,
) -> Answer:
    """Return a better answer than an uncertain one, if the language model leads to it.

    The model only proposes a call. If that finds something and accounts for the whole question,
    its answer is returned. If it may differ from the question, it is added to `local`, which stays
    uncertain. Otherwise `local` stands, and `skipped` says why.
    """
    engine = engine_of(memory)
    if engine.language is None or local.verdict != 'uncertain':
        return local
    if deadline == 0:
        return _skipped(local, 'no time was left')
    started = time.monotonic()
    with engine.reader.snapshot() as snapshot:
        when, timeless = times.take(question, snapshot.now)
        data = {'known': _known_names(snapshot, question, namespaces), 'question': question}
    try:
        proposal = Proposal.of(
            engine.language.fill_in(INSTRUCTIONS, EXAMPLES, data, SCHEMA, deadline)
        )
        arguments = _arguments(proposal, when)
        options: dict[str, Any] = {'namespaces': namespaces}
        if proposal.call in ('recall', 'locate'):
            left = None if deadline is None else max(0, deadline + started - time.monotonic())
            own = {'reinforce': False} if proposal.call == 'recall' else {'here': here}
            options |= {'k': k, 'deadline': left, **own}
        about = [proposal.about] if proposal.about else []
        result = getattr(memory, proposal.call)(*about, **arguments, **options)
    except MemoryNodeError as error:
        return _skipped(local, str(error))
    call = wording.call(proposal.call, proposal.about, **arguments)
    with engine.reader.snapshot() as snapshot:
        answer = _as_answer(snapshot, result, k)
        told = _told(snapshot, result, namespaces)
    # That one wording finds nothing does not show that memory has no answer.
    if answer is None or answer.verdict != 'found':
        return _skipped(local, f'it read the question as {call}, which finds nothing for sure')
    doubts = proposal.doubts(timeless, told, timed=when != times.When())
    if proposal.call == 'recall' and not _is_literal(answer, proposal.about):
        doubts.append('is matched only loosely')
    if 'at' in arguments and when.at is not None and when.at == when.until:
        doubts.append('is about the end of that time only')
    read = f'The language model read the question as {call}'
    if not doubts:
        summary = f'{read}. {answer.summary}'
        return replace(answer, summary=summary, understood=f'language model: {call}')
    theirs = [hit for hit in answer.hits if hit.matches]
    hits = {hit.episode.id: hit for hit in (*local.hits[:1], *theirs, *local.hits)}
    return replace(
        local,
        hits=list(hits.values())[:k],
        summary=f'{local.summary} {read}, which {" and ".join(doubts)}. {answer.summary}',
        understood=f'{local.understood}; language model, in doubt: {call}'.lstrip('; '),
    )


def _skipped(local: Answer, why: str) -> Answer:
    return replace(local, skipped=(*local.skipped, f'language model: {why}'))


def _arguments(proposal: Proposal, when: times.When) -> dict[str, Any]:
    """Return a call's keywords. Times are read by rule, since a model miscounts them."""
    bounds = {name: getattr(when, name) for name in OFFERS[proposal.call].times}
    if when != times.When() and all(bound is None for bound in bounds.values()):
        raise InvalidInputError(f'its {proposal.call} cannot be limited to that time')
    named = {'near': proposal.place, 'order': proposal.order != 'relevance' and proposal.order}
    return {name: value for name, value in named.items() if value} | bounds


def _known_names(
    snapshot: Snapshot, question: str, namespaces: tuple[str, ...]
) -> dict[str, list[str]]:
    """Return names in the caller's namespaces, first those that share words with the question."""
    asked, readable = set(terms.name_key(question).split()), EVERYTHING.where(namespaces=namespaces)

    def likeliest(names: list[str]) -> list[str]:
        names.sort(key=lambda name: -len(asked.intersection(terms.name_key(name).split())))
        return names[:_MAX_NAMES]

    def subjects(trait: Trait) -> list[str]:
        having = readable.where(has=(trait,))
        keys = likeliest([key for key in snapshot.count_by('subject', having) if key])
        rows = (snapshot.select(having.where(subjects=(key,)), 'newest', 1) for key in keys)
        return [episode.subject for one in rows for episode in snapshot.read(one)]

    places = [p.name for p in snapshot.places.everywhere() if not namespaces or p.ns in namespaces]
    return {
        'places': likeliest(places),
        'states': subjects('state'),
        'actions': subjects('outcome'),
    }


def _told(snapshot: Snapshot, result: object, namespaces: tuple[str, ...]) -> list[str]:
    """Return words for what a result tells: a state's values, or the parts that are known."""
    parts: dict[str, object] = {}
    if isinstance(result, State):
        key = terms.name_key(result.subject)
        parts |= snapshot.count_by(
            'state', EVERYTHING.where(subjects=(key,), namespaces=namespaces)
        )
    elif isinstance(result, Situation):
        parts['where whereabouts position location'] = result.pose or result.geo
        parts['battery level'] = result.battery is not None
        parts['doing'] = result.recording
    elif isinstance(result, Story):
        parts['happen shift sum summary summarise summarize recap digest'] = result.duration
        parts['far distance travel drive'] = result.distance is not None
    return [words for words, is_known in parts.items() if is_known]


def _is_literal(answer: Answer, about: str) -> bool:
    """Tell whether the first hit says just that. A looser match is what `ask` was unsure of."""
    return any(
        hit.matches and not hit.superseded and holds_words(passage(hit.episode), about)
        for hit in answer.hits[:1]
    )


def _as_answer(snapshot: Snapshot, result: object, k: int) -> Answer | None:
    """Put a call's result in the form that `ask` returns. None if it has nothing to tell."""

    def listed(episodes: list[Episode], summary: str, **own: Any) -> Answer:
        return listing(snapshot, episodes[:k], summary, **own)

    if isinstance(result, State) and result.known:
        return listed(result.evidence, result.summary, state=result)
    if isinstance(result, Lesson):
        episodes = [result.failure, *result.tried, *filter(None, [result.fix])]
        return listed(episodes, result.summary, lesson=result)
    if isinstance(result, Route):
        return listed([result.action], result.summary, route=result)
    if isinstance(result, Outcomes) and (n := result.succeeded + result.failed + result.canceled):
        return Answer('found', [], n, f'Of {n} attempts, {wording.ended(result)}.', outcomes=result)
    if isinstance(result, Situation) and _told(snapshot, result, ()):
        stored = [action for action in result.doing if action.id]
        return replace(listed(stored, result.summary), verdict='found')
    if isinstance(result, Story) and _told(snapshot, result, ()):
        answer = listed(result.incidents[::-1], result.summary, complete=result.complete)
        return replace(answer, verdict='found')
    return result if isinstance(result, Answer) else None
