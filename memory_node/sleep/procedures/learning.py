"""Read each subject's trials, count them, and store the steps that have worked."""

from collections.abc import Iterator

import numpy as np

from memory_node.knowledge.procedures import trials
from memory_node.knowledge.procedures.course import Course
from memory_node.knowledge.procedures.ledger import Ledger
from memory_node.sleep.procedures.book import Book
from memory_node.sleep.sleeper import Sleeper
from memory_node.text.terms import name_key

_MOST_FAILURES = 5000  # Of one subject in one cycle; earlier cycles have counted the older ones.
_AT_ONCE = 4
_IMPORTANCE = {'observed': 0.6, 'suggested': 0.75}


def run(sleeper: Sleeper) -> Iterator[None]:
    """Make and restate procedures."""
    with sleeper.ground() as ground:
        columns = ground.views.columns
        failed = columns['alive'] & (columns['outcome'] == columns.code('failed'))
        learnt = columns['alive'] & (columns['kind'] == columns.code('procedure'))
        codes = np.flatnonzero(np.bincount(columns['ns'][failed | learnt]))
        namespaces = [columns.name(code) for code in codes.tolist()]
    for ns in namespaces:
        yield
        with sleeper.ground() as ground:
            course = Course(ground, ns)
            ours = learnt & (ground.views.columns['ns'][: len(learnt)] == columns.code(ns))
            subjects = set(ground.views.columns['subject'][: len(learnt)][ours].tolist())
        yield
        course.arrange()
        for subject in sorted((subjects | set(course.subject[course.failed].tolist())) - {0}):
            yield from _learn(sleeper, course, ns, subject)


def _learn(sleeper: Sleeper, course: Course, ns: str, subject: int) -> Iterator[None]:
    with sleeper.ground() as ground:
        columns = ground.views.columns
        ours = columns['alive'] & (columns['kind'] == columns.code('procedure'))
        ours &= (columns['subject'] == subject) & (columns['ns'] == columns.code(ns))
        slots, key = np.flatnonzero(ours).tolist(), columns.name(subject)
    stored = []
    for slot in slots:
        yield
        with sleeper.ground() as ground:
            episode = ground.read(slot)
        if episode and name_key(episode.subject) == key and (ledger := Ledger.of(episode)):
            stored.append((episode, ledger))
    book = Book(ns, key, [ledger for _, ledger in stored])
    name = stored[0][0].subject if stored else ''
    reader = trials.Trials(course, subject)
    read_until = max((ledger.read_until for _, ledger in stored), default=-1e18)
    for count, at in enumerate(reader.failures[-_MOST_FAILURES:]):
        if count % _AT_ONCE == 0:
            yield
        with sleeper.ground() as ground:
            trial = reader.read(ground, at)
        if trial:
            book.enter(trial)
            name, read_until = name or trial.retry.subject, max(read_until, trial.retry.last_seen)
    for episode, ledger in stored:
        with sleeper.ground() as ground:
            uses = trials.uses(ground, episode)
        for slot in uses:
            yield
            with sleeper.ground() as ground:
                use = ground.read(slot)
            if use and any(link.id == episode.id for link in use.links):
                ledger.count(use.id, use, [use.id])
    kept = {ledger.key for _, ledger in stored}
    for ledger in book.ledgers:
        yield
        if ledger.key in kept or (
            ledger.successes and not any(map(sleeper.is_undone, book.wordings(ledger)))
        ):
            ledger.read_until = read_until
            _store(sleeper, ns, name, ledger)


def _store(sleeper: Sleeper, ns: str, subject: str, ledger: Ledger) -> None:
    ledger.close_oldest()
    sleeper.conclude(
        ledger.key,
        kind='procedure',
        ns=ns,
        subject=subject,
        text=ledger.sentence(subject),
        importance=_IMPORTANCE[ledger.earned],
        links=[('evidence', id) for id in ledger.evidence],
        attributes={
            'successes': str(ledger.successes),
            'failures': str(ledger.failures),
            'ledger': ledger.packed(),
        },
    )
