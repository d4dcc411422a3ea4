"""One recall, from the views to the answer."""

from collections.abc import Callable
from dataclasses import dataclass

from memory_node.config import Config
from memory_node.encoders import Encoders
from memory_node.episode import Episode
from memory_node.index.arrays import Slots
from memory_node.index.views import Views
from memory_node.query import Answer, Hit, Query
from memory_node.recall import filtering, matching, ranking, verdict
from memory_node.recall.probes import Probes


@dataclass(frozen=True)
class Search:
    """What a recall reads. The caller keeps the views still while `answer` runs."""

    views: Views
    read: Callable[[int], Episode | None]
    encoders: Encoders
    config: Config
    now: float
    evicted_until: float | None

    def answer(self, query: Query, probes: Probes) -> tuple[Answer, list[int]]:
        """Return the answer, and the slots of its hits that match."""
        views, config = self.views, self.config
        slots = filtering.select(views, query.filters)
        evidence = matching.weigh(views, slots, query, probes, config)
        order = ranking.rank(views, slots, evidence, query, self.now, config.activation_weight)
        hits, used = self._hits(slots, evidence, order)
        count = int(evidence.matches.sum())
        doubts = [] if count else self._doubts(slots, query, probes, evidence)
        found, summary = verdict.judge(hits, count, query.order, doubts, self.now)
        since = query.filters.since
        complete = self.evicted_until is None or (since is not None and since > self.evicted_until)
        return Answer(found, hits, count, summary, complete, tuple(probes.skipped)), used

    def _hits(
        self, slots: Slots, evidence: matching.Evidence, order: ranking.Ranking
    ) -> tuple[list[Hit], list[int]]:
        shares = {name: part[order.positions].tolist() for name, part in evidence.parts.items()}
        shares['activation'] = order.activation.tolist()
        matches = evidence.matches[order.positions].tolist()
        hits, used = [], []
        for at, slot in enumerate(slots[order.positions].tolist()):
            if (episode := self.read(slot)) is None:
                continue
            parts = {name: share[at] for name, share in shares.items()}
            hits.append(Hit(episode, sum(parts.values()), matches[at], parts, episode.confidence))
            if matches[at]:
                used.append(slot)
        return hits, used

    def _doubts(
        self, slots: Slots, query: Query, probes: Probes, evidence: matching.Evidence
    ) -> list[str]:
        doubts = ['the closest episodes fit only in part'] if evidence.close.any() else []
        if len(slots):
            doubts += [f'skipped {skipped}' for skipped in probes.skipped]
        for wanted, model, asked, things in (
            ('has_picture', self.encoders.image, query.text or query.picture, 'pictures'),
            ('wants_text', self.encoders.text, query.text, 'texts'),
        ):
            if model and asked and (n := len(self.views.unembedded(wanted, model.space, slots))):
                doubts.append(f'{things} still wait to be embedded ({n})')
        return doubts
