"""What follows `forget`: nothing that was concluded or counted keeps the episode's words."""

import random
import re
from dataclasses import dataclass, field
from itertools import chain

from memory_node import draft, places
from memory_node.derived.procedures import reasons
from memory_node.derived.procedures.ledger import Ledger
from memory_node.derived.procedures.trials import NOT_DONE
from memory_node.derived.retractions import CONCLUDED, Retractions
from memory_node.derived.tallies import Tallies
from memory_node.engine.changes import Changes
from memory_node.engine.snapshot import LocalSnapshot
from memory_node.episode import CONCLUSIONS, OBJECT_MAP, Episode
from memory_node.errors import LimitError, UnavailableError
from memory_node.query import EVERYTHING
from memory_node.reader import Row
from memory_node.text import gist
from memory_node.text.terms import name_key

_MAX_READ = 200  # In search of another episode that says the same
_MAY_BE_CUT = 90  # Characters. A longer quote may end in the middle of a word.
_NAMED = re.compile(r'^"(.*)" happened |after "(.*)"; otherwise ')  # An insight's event
_QUOTED = ('label', 'name', 'value', 'place')  # Among an insight's attributes


@dataclass
class _Conclusion:
    """An insight or a procedure, with what it has taken from episodes.

    Attributes:
        cited: The ids of those that it lists. It may rest on others as well.
        quotes: Each text that it repeats.
        event: The name of the events that an insight counts, or ''.
    """

    episode: Episode
    ledger: Ledger | None
    cited: set[str]
    quotes: set[str] = field(default_factory=set)
    event: str = ''

    @classmethod
    def of(cls, episode: Episode) -> '_Conclusion':
        ledger, stated = Ledger.of(episode), episode.attributes
        found = cls(episode, ledger, {link.id for link in episode.links if link.type == 'evidence'})
        if ledger:
            found.cited.update(ledger.counted, (retry for retry, _ in ledger.counted.values()))
            tried = chain.from_iterable(map(Ledger.steps_in, ledger.corrections))
            quotes = [ledger.trigger, *ledger.steps, ledger.success, *tried]
        else:
            named = _NAMED.search(episode.text)
            found.event = _plain(named[1] or named[2] or '') if named else ''
            siblings = stated.get('siblings', '').removesuffix(' and others').split(', ')
            quotes = [*siblings, *(stated.get(name, '') for name in _QUOTED)]
        found.quotes = set(map(_plain, (episode.subject, *quotes))) - {''}
        return found


class Forgetting:
    """Restates or withdraws conclusions as their episodes are forgotten, under the catalog's lock.

    A conclusion lists only its latest evidence, so what it quotes is checked against what the
    remaining episodes say. Sleep may draw a withdrawn one again from those.
    """

    def __init__(self, snapshot: LocalSnapshot, changes: Changes) -> None:
        self._snapshot, self._changes = snapshot, changes
        self._known: dict[int, _Conclusion] = {}  # By handle, so that many forgets read each once
        self._knows_all = False
        self._sources: dict[str, Row | None] = {}  # By quote: an episode that says it
        self._random = random.Random(0)
        snapshot.catalog.watchers.append(self)
        changes.after_forget = self._after_forget

    def after_put(self, handle: int) -> None:
        """See `Watcher`."""
        self._known.pop(handle, None)
        self._knows_all = False

    def before_remove(self, handle: int) -> None:
        """See `Watcher`."""
        self._known.pop(handle, None)

    def _after_forget(self, gone: Episode) -> None:
        if gone.source in (OBJECT_MAP, CONCLUDED):
            return
        self._snapshot.view(Retractions).forgotten += 1
        if (place := places.Place.of(gone)) and not self._snapshot.places.named(place.name):
            self._forget_place(place.name)
        said = _said(gone)
        for one in self._conclusions():
            if one.ledger:
                self._review_procedure(one, one.ledger, gone, said)
            elif self._rests_on(one, gone, said):
                self._withdraw(one)

    def _conclusions(self) -> list[_Conclusion]:
        catalog, known = self._snapshot.catalog, self._known
        if not self._knows_all:
            handles = self._snapshot.select(EVERYTHING.where(kinds=CONCLUSIONS)).field('handle')
            read = catalog.episodes([handle for handle in handles if handle not in known])
            known.update((handle, _Conclusion.of(one)) for handle, one in read.items())
            quoted = set().union(*(one.quotes for one in known.values()))
            self._sources = {quote: self._sources.get(quote) for quote in quoted}
            self._knows_all = True
        return [one for one in known.values() if one.episode.source == CONCLUDED]

    def _rests_on(self, insight: _Conclusion, gone: Episode, said: str) -> bool:
        """Tell whether an insight cites or counts an episode, or quotes what only that said."""
        episode = insight.episode
        if gone.id in insight.cited:
            return True
        if gone.ns != episode.ns and gone.kind != places.KIND:
            return False
        is_action = gone.outcome and gone.subject and episode.subject
        if is_action and gist.family(gone.subject) == gist.family(episode.subject):
            return True
        if insight.event and insight.event in said:
            return True
        return bool(self._unsupported(insight, [q for q in insight.quotes if q in said]))

    def _review_procedure(self, one: _Conclusion, ledger: Ledger, gone: Episode, said: str) -> None:
        episode, is_cited = one.episode, gone.id in one.cited
        may_be_read = gone.outcome or gone.kind not in NOT_DONE
        may_be_read = may_be_read and gone.ns == episode.ns and gone.stamp <= ledger.read_until
        if not (is_cited or may_be_read):
            return
        # What it quotes of a cited episode may since have been amended.
        lost = self._unsupported(one, [q for q in one.quotes if is_cited or q in said])
        if not (lost or is_cited):
            return
        for worked in self._uncount(ledger, gone):
            ledger.successes -= worked
            # Each failure since an approval lowers it, and forgetting must not raise it again.
            ledger.failures -= not worked and 'approval' not in episode.attributes
        ledger.success = '' if _plain(ledger.success) in lost else ledger.success
        ledger.corrections = [
            correction
            for correction in ledger.corrections
            if lost.isdisjoint(map(_plain, Ledger.steps_in(correction)))
        ]
        if _plain(ledger.trigger) in lost:
            self._reword_trigger(ledger)
        essential = map(_plain, (episode.subject, ledger.trigger, *ledger.steps))
        if ledger.successes <= 0 or not lost.isdisjoint(essential):
            self._withdraw(one)
            return
        try:
            self._changes.restate(episode.id, draft.of_changes(ledger.fields(episode.subject)))
        except (LimitError, UnavailableError):
            self._withdraw(one)

    def _reword_trigger(self, ledger: Ledger) -> None:
        """Take another failure's wording, if it has the terms that the key is made of."""
        rows = filter(None, map(self._snapshot.find, ledger.evidence))
        for failure in self._snapshot.read(row for row in rows if row.outcome == 'failed'):
            code, words, text = reasons.trigger(failure)
            if code == ledger.code and (code or sorted(words) == ledger.words):
                ledger.words, ledger.trigger = sorted(words), text
                return

    def _uncount(self, ledger: Ledger, gone: Episode) -> list[bool]:
        """Strike an episode from a ledger's lists. Returns whether each of its uses had worked."""
        worked = []
        for trial, (retry, _) in list(ledger.counted.items()):
            if gone.id in (trial, retry):
                ended = gone if retry == gone.id else self._snapshot.find(retry)
                worked.append(ended.outcome == 'succeeded' if ended else retry in ledger.evidence)
                del ledger.counted[trial]
        ledger.evidence = [id for id in ledger.evidence if id != gone.id]
        return worked

    def _unsupported(self, one: _Conclusion, quotes: list[str]) -> set[str]:
        """Return those of its quotes that no stored episode says."""
        for quote in quotes:
            known = self._sources.get(quote)
            if not (known and self._snapshot.catalog.holds(known)):
                self._sources[quote] = self._source_of(quote, one.episode)
        return {quote for quote in quotes if not self._sources[quote]}

    def _source_of(self, quote: str, conclusion: Episode) -> Row | None:
        """Find any episode that says a quote. One picked at random is seldom the next to go."""
        snapshot = self._snapshot
        words = quote.rpartition(' ')[0] if len(quote) > _MAY_BE_CUT else quote
        worded = snapshot.select(EVERYTHING.where(words=words, not_kinds=CONCLUSIONS))
        some = self._random.sample(range(len(worded)), min(len(worded), _MAX_READ))
        cited = filter(None, (snapshot.find(link.id) for link in conclusion.links))
        rows = chain((worded[at] for at in some), cited)
        saying = (row for row in rows for one in snapshot.read([row]) if quote in _said(one))
        return next(saying, None)

    def _withdraw(self, one: _Conclusion) -> None:
        """Delete it on the peers too, which hold the same words."""
        with self._snapshot.view(Retractions).suspended():
            self._changes.forget(one.episode.id, own=True)

    def _forget_place(self, name: str) -> None:
        """Take a place's name out of the actions' records, and out of the tallies and trends."""
        snapshot, key = self._snapshot, name_key(name)
        for slot in snapshot.select(EVERYTHING.where(has=('outcome',))).field('handle'):
            mark = (snapshot.catalog.intact_record(slot) or {}).get(Tallies.name)
            if mark and name_key(mark[2]) == key:
                self._changes.mark_anew(slot)
        snapshot.views.forget_place(key)


def _said(episode: Episode) -> str:
    """Return all that a conclusion could quote of an episode."""
    subject, stated = episode.subject, episode.attributes
    phrases = (f'{subject} {episode.state}', f'{subject} {episode.outcome}')
    texts = (episode.text, episode.reasoning, *phrases, *episode.labels, *stated, *stated.values())
    return '\n'.join(map(_plain, texts))


def _plain(text: str) -> str:
    return ' '.join(text.split()).casefold()
