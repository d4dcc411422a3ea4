"""How often `Memory.recall`, with its default settings, finds the right photo or turn."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from operator import itemgetter
from statistics import mean

from benchmarks import notes, public_data
from memory_node import Config, Memory

Figure = tuple[str, float, float | None]


def captions(preset: str) -> Iterator[Figure]:
    """Caption to photo: alone, among notes, and notes found among photos."""
    with (
        tempfile.TemporaryDirectory() as store,
        Memory.open(store, Config(preset=preset)) as memory,
    ):
        asked = [caption for photo in _store_photos(memory) for caption in photo]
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


def captions_alone(config: Config) -> list[float]:
    """Return the R@1 of each photo's captions, with only the photos stored."""
    with tempfile.TemporaryDirectory() as store, Memory.open(store, config) as memory:
        return [_first_is_right(memory, asked) for asked in _store_photos(memory)]


def revisits(preset: str) -> Iterator[Figure]:
    """A second lap of an office, asked by picture."""
    folder = public_data.folder() / 'photos/office_loop'
    with (
        tempfile.TemporaryDirectory() as store,
        Memory.open(store, Config(preset=preset)) as memory,
    ):
        names = [f'{number:02}.jpg' for number in range(1, 41)]
        frames = {memory.remember(image=(folder / name).read_bytes()): name for name in names}
        memory.flush()
        right = []
        for name, same_place in public_data.read('photos/office_loop/revisits.json').items():
            answer = memory.recall(image=(folder / name).read_bytes(), k=1, reinforce=False)
            right.append(frames[answer.hits[0].episode.id] in same_place)
    yield 'Revisit R@1', mean(right), 0.80


def locomo(preset: str) -> Iterator[Figure]:
    """Questions about long conversations: one episode a turn, 10 s apart."""
    yield 'LoCoMo evidence recall@10', _evidence_recall(Config(preset=preset)), 0.63
    unspread = Config(preset=preset, association_weight=0)
    yield '  without spreading activation', _evidence_recall(unspread), None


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


def _store_photos(memory: Memory) -> list[list[tuple[str, str]]]:
    """Store the photos, in the order of their names. Returns each one's captions, with its id."""
    photos = sorted(public_data.read('photos/coco/labels.json')['photos'], key=itemgetter('file'))
    folder = public_data.folder() / 'photos/coco'
    ids = [memory.remember(image=(folder / photo['file']).read_bytes()) for photo in photos]
    memory.flush()
    return [[(c, id) for c in photo['captions']] for photo, id in zip(photos, ids, strict=True)]


def _first_is_right(memory: Memory, asked: list[tuple[str, str]]) -> float:
    return mean(
        memory.recall(text, k=1, reinforce=False).hits[0].episode.id == id for text, id in asked
    )


def main() -> None:
    """Print each figure beside its target."""
    parts = {part.__name__: part for part in (captions, revisits, locomo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', choices=parts)
    parser.add_argument('--preset', default='default', help='pi has another image model')
    options = parser.parse_args()
    for part in [parts[options.only]] if options.only else parts.values():
        for name, value, target in part(options.preset):
            against = (
                f'  target {target:.2f}{"" if value >= target else ", MISSED"}' if target else ''
            )
            print(f'{name:<40}{value:.3f}{against}', flush=True)


if __name__ == '__main__':
    main()
