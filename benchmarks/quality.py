"""How often `Memory.recall`, with its default settings, finds the right photo or turn."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from statistics import mean

from benchmarks import notes, public_data
from memory_node import Config, Memory

Figure = tuple[str, float, float | None]


def captions() -> Iterator[Figure]:
    """Caption to photo: alone, among notes, and notes found among photos."""
    photos = public_data.read('photos/coco/labels.json')['photos']
    folder = public_data.folder() / 'photos/coco'
    with tempfile.TemporaryDirectory() as store, Memory.open(store) as memory:
        ids = [memory.remember(image=(folder / photo['file']).read_bytes()) for photo in photos]
        memory.flush()
        asked = [(c, id) for photo, id in zip(photos, ids, strict=True) for c in photo['captions']]
        yield 'Caption to photo R@1', _first_is_right(memory, asked), 0.70
        texts = notes.warehouse(1000, seed=1)
        note_ids = memory.remember_many({'text': text} for text in texts)
        yield '  with 1,000 warehouse notes', _first_is_right(memory, asked), 0.70
        by_own_text = list(zip(texts, note_ids, strict=True))[::20]
        yield '  those notes, by their own text', _first_is_right(memory, by_own_text), None
        for id in note_ids:
            memory.forget(id)
        turns = [turn for talk in public_data.read('locomo.json') for turn in talk['turns']]
        memory.remember_many({'text': turn} for turn in turns[:1000])
        yield '  with 1,000 turns of conversation', _first_is_right(memory, asked), 0.70


def revisits() -> Iterator[Figure]:
    """A second lap of an office, asked by picture."""
    folder = public_data.folder() / 'photos/office_loop'
    with tempfile.TemporaryDirectory() as store, Memory.open(store) as memory:
        names = [f'{number:02}.jpg' for number in range(1, 41)]
        frames = {memory.remember(image=(folder / name).read_bytes()): name for name in names}
        memory.flush()
        right = []
        for name, same_place in public_data.read('photos/office_loop/revisits.json').items():
            answer = memory.recall(image=(folder / name).read_bytes(), k=1, reinforce=False)
            right.append(frames[answer.hits[0].episode.id] in same_place)
    yield 'Revisit R@1', mean(right), 0.80


def locomo() -> Iterator[Figure]:
    """Questions about long conversations: one episode a turn, 10 s apart."""
    yield 'LoCoMo evidence recall@10', _evidence_recall(Config()), 0.63
    yield '  without spreading activation', _evidence_recall(Config(association_weight=0)), None


def _evidence_recall(config: Config) -> float:
    shares = []
    for talk in public_data.read('locomo.json'):
        start = time.time() - 10 * len(talk['turns'])
        with tempfile.TemporaryDirectory() as store, Memory.open(store, config) as memory:
            ids = memory.remember_many(
                {'text': turn, 'stamp': start + 10 * at} for at, turn in enumerate(talk['turns'])
            )
            for question in talk['questions']:
                hits = memory.recall(question['question'], reinforce=False).hits
                found = {hit.episode.id for hit in hits}
                shares.append(mean(ids[at] in found for at in question['evidence']))
    return mean(shares)


def _first_is_right(memory: Memory, asked: list[tuple[str, str]]) -> float:
    return mean(
        memory.recall(text, k=1, reinforce=False).hits[0].episode.id == id for text, id in asked
    )


def main() -> None:
    """Print each figure beside its target."""
    parts = {part.__name__: part for part in (captions, revisits, locomo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', choices=parts)
    only = parser.parse_args().only
    for part in [parts[only]] if only else parts.values():
        for name, value, target in part():
            against = (
                f'  target {target:.2f}{"" if value >= target else ", MISSED"}' if target else ''
            )
            print(f'{name:<40}{value:.3f}{against}', flush=True)


if __name__ == '__main__':
    main()
