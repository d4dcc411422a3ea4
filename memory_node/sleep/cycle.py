"""One sleep cycle, in slices so short that recall goes on beside it."""

import time
from collections.abc import Callable

from memory_node.engine.engine import Engine
from memory_node.results import Consolidation
from memory_node.sleep import fading, insights, procedures
from memory_node.sleep.sleeper import Sleeper

_PAUSE = 0.0005  # Long enough for a waiting thread to take the lock


def run(core: Engine, stop: Callable[[], bool] = bool) -> Consolidation:
    """Conclude first, while all the evidence is there, and then let the weak fade.

    It ends early once `stop()` is true. What it has done by then stands.
    """
    recorder, sleeper = core.recorder(), Sleeper(core)
    passes = [procedures.run, insights.run]
    if core.config.eviction != 'none':
        passes += [fading.merge_routine, fading.shed_attachments]
    with core.sleeping:
        finished = True
        for _ in (piece for one in passes for piece in one(sleeper)):
            if stop():
                finished = False
                break
            if recorder.committer.is_behind:
                recorder.committer.commit()
            time.sleep(_PAUSE)
        recorder.committer.commit()
    merged, summaries, shed, new_insights, new_procedures = (
        sleeper.counts[name] for name in ('merged', 'summaries', 'shed', 'insights', 'procedures')
    )
    return Consolidation(
        merged, summaries, shed, new_insights, new_procedures, sleeper.concluded, finished
    )
