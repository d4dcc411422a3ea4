"""Writes a store of today's format, with every kind of content, to format-N.tar.gz beside this.

Run it once for each new format. An archive that has been released is never made again: it stands
for the stores that are on robots.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from memory_node import Config, Geo, Link, Memory, Pose
from memory_node.memory import engine_of
from memory_node.storage.folder import FORMAT

START = 1_750_000_000.0
DAY = 86_400
CONFIG = Config(text_model='none', image_model='none', disk_budget_mb=1, eviction='oldest')


def write(store):
    now = [START - 9 * DAY]
    with Memory.open(store, CONFIG, clock=lambda: now[0]) as memory:
        memory.remember(subject='lift', outcome='failed')  # Evicted, but still counted
        for _ in range(4):
            now[0] += 1
            memory.remember('filler', attachments={'a': bytes(250_000)})
        for hit in memory.recall('filler', reinforce=False).hits:
            memory.forget(hit.episode.id)
        assert not len(memory)

    now[0] = 100.0  # A boot in 1970, until the clock is set
    with Memory.open(store, CONFIG, clock=lambda: now[0]) as memory:
        memory.remember('Woke up', key='woke')
        now[0] = START
        core = engine_of(memory)
        memory.remember(kind='place', subject='dock', pose=Pose(10, 0), extent=2)
        for step in range(11):
            now[0] = START + step
            core.writer.add_pose(now[0], Pose(step, 0), Geo(48.0, 11.0))
        failure = memory.remember('Missed the contacts', subject='dock', outcome='failed')
        now[0] += 10
        memory.remember(
            'Docked slowly', subject='dock', outcome='succeeded', links=[Link('follows', failure)]
        )
        for state in ('blocked', 'clear'):
            now[0] += 10
            memory.remember(subject='north corridor', state=state, valid_for=600)
        pallet = memory.remember(
            'Pallet across the aisle, 倉庫',
            kind='observation',
            reasoning='It was not on the map',
            rejected=['push it'],
            pose=Pose(1.5, 2.5, 0.25, yaw=1.0),
            target=Pose(3, 4),
            extent=0.5,
            geo=Geo(48.0, 11.0, 520.0),
            labels=['pallet'],
            attributes={'colour': 'blue'},
            importance=0.75,
            confidence=0.5,
            valence=-0.25,
            source='/camera',
            image=np.full((16, 16, 3), (200, 100, 0), np.uint8),
            attachments={'scan': (bytes(range(256)) * 40, 'application/x-scan')},
            embedding=[3, 4, 0, 0],
        )
        memory.amend(pallet, labels=['moved'], pinned=True, attachments={'later': b'after'})
        memory.remember('Visitor', ns='guest', embedding=[1, 0], space='other')
        memory.remember_many([{'text': 'All quiet', 'stamp': START - 5 * DAY}] * 6)
        memory.consolidate()
        for _ in range(3):
            now[0] += 100
            memory.recall('pallet')
        memory.feedback(pallet, helped=True)


def main():
    archive = Path(__file__).with_name(f'format-{FORMAT}.tar.gz')
    if archive.exists():
        sys.exit(f'{archive} exists, and must stay as it is')
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, 'store'))
        with tarfile.open(archive, 'w:gz') as tar:
            for name in ('store.json', 'data.mdb'):
                tar.add(Path(folder, 'store', name), name)


if __name__ == '__main__':
    main()
