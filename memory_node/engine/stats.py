"""What `stats` reports."""

from typing import Any

import numpy as np

from memory_node.engine.engine import Engine
from memory_node.storage.budget import MIB
from memory_node.storage.folder import FORMAT


def gather(core: Engine) -> dict[str, Any]:
    """Return a memory's figures as plain data."""
    archive, encoders, store = core.archive(), core.encoders, core.store
    warnings, trouble = encoders.warnings(), store.trouble()
    if not store.read_only:
        recorder = core.recorder()
        trouble = recorder.committer.last_error or trouble
        errors = [backlog.last_error for backlog in recorder.backlogs.values()]
        warnings = [*warnings, *filter(None, errors)]
    with archive.lock:
        views, columns = archive.views, archive.views.columns
        slots = np.flatnonzero(columns['alive'])
        waiting = [
            views.unembedded(wanted, model.space)
            for wanted, model in (('wants_text', encoders.text), ('has_picture', encoders.image))
            if model
        ]
        latest = int(slots[columns['last_seen'].take(slots).argmax()]) if len(slots) else None
        figures = {
            'store': str(store.path),
            'format': FORMAT,
            'episodes': columns.count,
            'kinds': columns.tally('kind'),
            'pictures': int(columns['has_picture'].sum()),
            'pinned': int(columns['pinned'].take(slots).sum()),
            'earliest': float(columns['stamp'].take(slots).min()) if len(slots) else None,
            'latest': None if latest is None else float(columns['last_seen'][latest]),
            'simulated': latest is not None and archive.runs.is_simulated(columns.origin(latest)),
            'spaces': {name: len(vectors) for name, vectors in views.vectors.items()},
            'backlog': len(np.unique(np.concatenate(waiting))) if waiting else 0,
            'unwritten': len(store.queue),
            'evicted': archive.evicted['count'],
            'refused': archive.counts['refused'],
            'damaged': len(store.damaged),
            'degraded': bool(trouble),
        }
        warnings = [*warnings, *archive.figures.trends.warnings(core.now())]
    if figures['damaged']:
        left_out = f'{figures["damaged"]} damaged values were left out; see memctl check'
        warnings = [*warnings, left_out]
    return figures | {
        'used_mb': round(store.used_bytes() / MIB, 3),
        'disk_budget_mb': store.budget.mb,
        **encoders.status(),
        'warnings': [trouble, *warnings] if trouble else warnings,
    }
