import hashlib
import os
import random
import subprocess
import sys
import time

import numpy as np

from memory_node import Config, Memory

KILLS = 100
CONFIG = Config(text_model='none', image_model='none', disk_budget_mb=24, commit_period=0.01)


def content(name):
    seed = hashlib.sha256(name.encode()).digest()
    return seed * (1 + seed[0] * 4), np.frombuffer(seed, np.int8) + 0.5


def write_until_killed(store, run):
    with Memory.open(store, CONFIG) as memory:
        for n in range(10**6):
            names = [f'{run} {n} {part}' for part in range(1 + n % 3)]
            episodes = [
                {'text': name, 'attachments': {'a': blob}, 'embedding': vector}
                for name in names
                for blob, vector in [content(name)]
            ]
            ids = memory.remember_many(episodes, durable=n % 4 != 3)
            if n % 4 != 3:
                os.write(1, f'{" ".join(ids)}\n'.encode())


def test_a_hundred_kills_lose_nothing_acknowledged_and_leave_nothing_partial(store):
    pick = random.Random(0)
    for run in range(KILLS):
        command = [sys.executable, __file__, str(store), str(run)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            lines = [writer.stdout.readline()]
            assert lines[0], 'the writer did not start'
            time.sleep(pick.uniform(0, 0.03))
            writer.kill()
            lines += writer.stdout.readlines()
        with Memory.open(store, CONFIG, read_only=True) as memory:
            for id in ''.join(lines).split():
                assert memory.get(id).id == id
            stats = memory.stats()
            assert (stats['damaged'], stats['spaces']['custom']) == (0, len(memory))
            newest = 10_000 if run == KILLS - 1 else 150
            for hit in memory.recall(order='latest', k=newest).hits:
                blob, vector = content(hit.episode.text)
                assert memory.attachment(hit.episode.id, 'a') == blob
                assert memory.nearest(vector, 1)[0][0] == hit.episode.id
    assert stats['evicted'] > 0, 'the kills should also fall during eviction'


if __name__ == '__main__':
    write_until_killed(*sys.argv[1:])
