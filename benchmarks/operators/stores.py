"""The two stores that are asked about: the demo's patrol, and a run of real Nav2."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks import public_data
from memory_node import Config, Memory, Pose
from memory_node.bags.ingest import ingest
from memory_node.simulation import PATROL_SETTINGS, docking_reasons, script, write_patrol

_CONFIG = Config(text_model='minilm', image_model='none', region_model='none', use_sim_time=True)
_NAV2 = 'bags/nav2_warehouse'
_NAV2_START = 1798221433.337


class Site(NamedTuple):
    """How a store is built, and when and where its shift ends."""

    build: Callable[[Path], None]
    start: float
    duration: float
    here: Pose

    def open(self, store: Path) -> Memory:
        """Open the store at the end of the shift, and build it first if it is absent."""
        if not store.exists():
            store.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=store.parent) as scratch:
                self.build(Path(scratch, store.name))
                Path(scratch, store.name).rename(store)
        return Memory.open(store, _CONFIG, clock=lambda: self.start + self.duration)


def _build_patrol(store: Path) -> None:
    bag, places = store.with_name('bag'), Path(__file__).with_name('patrol_places.yml')
    write_patrol(bag, detector=True)
    ingest(bag, store, replace(_CONFIG, places_file=str(places), **PATROL_SETTINGS))
    with SITES['patrol'].open(store) as memory:
        for goal_id, reasoning in docking_reasons().items():
            memory.remember(goal_id=goal_id, reasoning=reasoning)
        memory.flush()


def _build_nav2(store: Path) -> None:
    places = store.with_name('places.yml')
    named = {
        place['name']: {'x': place['x'], 'y': place['y'], 'radius': place['extent']}
        for place in public_data.read(f'{_NAV2}/truth.json')['places']
    }
    places.write_text(yaml.safe_dump({'places': named}))
    ingest(public_data.folder() / _NAV2, store, replace(_CONFIG, places_file=str(places)))


SITES = {
    'patrol': Site(
        _build_patrol, script.START, script.DURATION, script.ROUTE.at(script.DURATION).pose
    ),
    'nav2': Site(_build_nav2, _NAV2_START, 151.8, Pose(11.87, 1.9, yaw=-1.57)),
}
