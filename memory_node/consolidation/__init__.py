"""Sleep: learning procedures and insights, then merging routine and shedding attachments."""

import time
from collections.abc import Callable

from memory_node.consolidation import insights, merging, procedures
from memory_node.consolidation.cycle import Cycle
from memory_node.engine import Engine
from memory_node.results import Consolidation

_PAUSE = 0.0005  # Long enough for a waiting thread to take a snapshot


def run(engine: Engine, stop: Callable[[], bool] = bool) -> Consolidation:
    """Run one cycle: conclude first, while all the evidence is there, and then make room.

    It ends early once `stop()` is true, or an episode is forgotten. What it has done stands.
    """
    writer, cycle = engine.writer, Cycle(engine)
    passes = [procedures.run, insights.run]
    if engine.config.eviction != 'none':
        passes += [merging.merge_routine, merging.shed_attachments]
    with writer.sleeping:
        finished = True
        for _ in (piece for one in passes for piece in one(cycle)):
            if stop() or cycle.is_outdated():
                finished = False
                break
            writer.keep_up()
            time.sleep(_PAUSE)
        writer.commit()
    merged, summaries, shed, new_insights, new_procedures = (
        cycle.counts[name] for name in ('merged', 'summaries', 'shed', 'insights', 'procedures')
    )
    return Consolidation(
        merged, summaries, shed, new_insights, new_procedures, cycle.concluded, finished
    )
