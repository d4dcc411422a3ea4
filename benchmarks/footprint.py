"""The memory of the whole node on the Pi preset: the PSS of all its processes.

    python -m benchmarks.footprint [--seconds 60] [--episodes 10000]

The node opens a store of notes, and records the busy robot of `benchmarks.load`. Then it also
answers queries in words outside the vocabulary, and by picture, and then records on until the text
tower is unloaded. The model folder holds only what `memctl models` made, as on a first run. The
exit status is 1 if a target is missed.
"""

import argparse
import os
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import load, notes
from memory_node import Config, Memory
from memory_node.encoders.image import WORDS_IDLE_SECONDS
from memory_node.encoders.manifest import model_dir
from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess, keep_traffic_local
from memory_node.simulation.sensors import SimulatedCamera

_DOMAIN = 84
_RECORDING_MB, _QUERY_MB = 550, 700
_SPARE_SECONDS = 10
_PERIOD = 0.1
_WORDS = ('a yellow wheelbarrow', 'a striped sign beside a grey wall', 'a giraffe')


def sizes_mb(pid: int) -> Counter[str]:
    """Return the sizes of a process and its children, in millions of bytes."""
    sizes: Counter[str] = Counter()
    for process in _family(pid):
        rollup = _text(Path(f'/proc/{process}/smaps_rollup'))
        own = {name: int(kb) * 1024 for name, kb in re.findall(r'(\w+): +(\d+) kB', rollup)}
        sizes.update(own | {'node' if process == pid else 'child': own.get('Pss', 0)})
    return Counter({name: round(size / 1e6) for name, size in sizes.items()})


def unshared_mb(pid: int) -> int:
    """Return about what the PSS would be if no other program shared a library or a segment."""
    anonymous, mapped = 0, Counter[str]()
    pattern = r'^\S+-\S+ \S+ (\S+ \S+ \d+) .*?^Rss: +(\d+).*?^Anonymous: +(\d+)'
    for process in _family(pid):
        maps = _text(Path(f'/proc/{process}/smaps'))
        for place, resident, private in re.findall(pattern, maps, re.MULTILINE | re.DOTALL):
            anonymous += int(private)
            mapped[place] = max(mapped[place], int(resident) - int(private))
    return round((anonymous + mapped.total()) * 1024 / 1e6)


def _family(pid: int) -> list[int]:
    tasks = Path(f'/proc/{pid}/task').glob('*/children')
    return [pid, *(int(child) for task in tasks for child in _text(task).split())]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # It has ended.
        return ''


class Sampler:
    """Reads the sizes over and over, in a thread, while its `with` block runs."""

    def __init__(self, pid: int) -> None:
        self.samples: list[Counter[str]] = []
        self._pid = pid
        self._unshared = 0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> 'Sampler':
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._unshared = unshared_mb(self._pid)

    def report(self, name: str, most: int) -> bool:
        """Print the peak and its parts. Returns whether it is within the target."""
        peak = max(self.samples, key=lambda sizes: sizes['Pss'])
        usual = median(sizes['Pss'] for sizes in self.samples)
        print(
            f'{name}: PSS at most {peak["Pss"]} MB, median {usual:.0f}; '
            f'target {most}{", MISSED" * (peak["Pss"] > most)}\n'
            f'  node {peak["node"]} + image model {peak["child"]}; anonymous {peak["Pss_Anon"]} + '
            f'files {peak["Pss_File"]} + shared memory {peak["Pss_Shmem"]}\n'
            f'  at the end, if nothing were shared with other programs: {self._unshared} MB'
        )
        return peak['Pss'] <= most

    def _run(self) -> None:
        while not self._stopped.wait(_PERIOD):
            self.samples.append(sizes_mb(self._pid))


def _prepare(folder: Path, episodes: int) -> dict[str, str]:
    """Make the store and a model dir with no cache in it. Returns the node's parameters."""
    (folder / 'models').mkdir()
    for model in model_dir(Config()).glob('[!.]*'):
        (folder / 'models' / model.name).symlink_to(model)
    with Memory.open(folder / 'robot.mem', Config(image_model='none')) as memory:
        memory.remember_many({'text': text} for text in notes.warehouse(episodes, seed=1))
    return {'preset': 'pi', 'store': f'{folder}/robot.mem', 'model_dir': f'{folder}/models'}


def main() -> int:
    """Run the benchmark and print its figures."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--seconds', type=float, default=60, help='of recording alone')
    parser.add_argument('--episodes', type=int, default=10_000, help='notes stored beforehand')
    options = parser.parse_args()
    keep_traffic_local(_DOMAIN)
    os.environ.update(load.LARGE_IMAGES)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        node = stack.enter_context(NodeProcess(_prepare(folder, options.episodes)))
        seconds = options.seconds + WORDS_IDLE_SECONDS + 6 * _SPARE_SECONDS
        robot = load.start(stack, 'load_robot', f'{seconds}', '1')
        node.wait_until_active()
        load.reply(robot)
        client = stack.enter_context(MemoryClient(timeout=600))
        print(f'memory_node is process {node.process.pid}', flush=True)
        print(file=robot.stdin, flush=True)
        with Sampler(node.process.pid) as recording:
            time.sleep(options.seconds)
            client.flush()
        with Sampler(node.process.pid) as asking:
            answers = [client.recall(words, deadline=300) for words in _WORDS]
            answers.append(client.recall(image=SimulatedCamera().render(1), deadline=300))
            time.sleep(_SPARE_SECONDS)
        time.sleep(WORDS_IDLE_SECONDS)
        with Sampler(node.process.pid) as afterwards:
            time.sleep(_SPARE_SECONDS)
        keyframes = client.recall(kinds='observation').count
    if not keyframes or any(answer.skipped for answer in answers):
        sys.exit('the image model did not answer, so nothing was measured')
    print(f'{options.episodes:,} notes and {keyframes} keyframes')
    met = [
        recording.report('Recording', _RECORDING_MB),
        asking.report('Visual query', _QUERY_MB),
        afterwards.report('Recording again', _RECORDING_MB),
    ]
    return int(not all(met))


if __name__ == '__main__':
    sys.exit(main())
