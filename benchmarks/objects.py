"""Objects from the camera alone: their thresholds on photos, what a keyframe costs, and `locate`.

    python -m benchmarks.objects [photos] [fit] [cost] [speed]

photos  Each COCO photo is a scene of its own, and is asked for all of COCO's classes.
fit     Fits the weights of `objects.scoring` anew, on every region of those photos.
cost    The CPU time of a kitchen keyframe on each preset, in passes of `siglip`.
speed   `locate` beside `recall`, among 10,000 keyframes: the kitchen, copied room by room.
"""

import argparse
import math
import resource
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import public_data, scenes, timing
from memory_node import Config, Episode, Memory, images
from memory_node.bags.ingest import ingest
from memory_node.draft import Draft
from memory_node.encoders.encoders import Encoders
from memory_node.memory import engine_of
from memory_node.objects import regions, scoring

_KEYFRAMES = 10_000
_ROOM = 12.0  # Metres between the copies
_PATIENT = Config(use_sim_time=True, model_timeout=300)
_ASKED = {
    'a thing in every room': ('mug', 'sink', 'television', 'keyboard'),
    'a thing in one room': ('fire hose', 'first aid kit'),
    'a thing in none': ('bicycle', 'dog', 'umbrella', 'ladder'),
}


def _photos() -> Iterator[tuple[str, bytes, dict[str, list[Any]]]]:
    """Yield each photo with its things' boxes by class, as fractions of the image."""
    for name, things in public_data.read('photos/coco/boxes.json').items():
        data = (public_data.folder() / 'photos' / 'coco' / name).read_bytes()
        boxes: dict[str, list[Any]] = {}
        for thing in things:
            x, y, width, height = thing['bbox']
            box = np.divide((x, y, x + width, y + height), images.inspect(data)[1:] * 2)
            boxes.setdefault(thing['name'], []).append(box)
        yield name, data, boxes


def _points_into(one: Episode, boxes: list[Any]) -> bool:
    middle = np.array(one.attributes['box'].split(), float).reshape(2, 2).mean(axis=0)
    return any((box[:2] <= middle).all() and (middle <= box[2:]).all() for box in boxes)


def photos(scratch: Path) -> None:
    """Print how often `locate`, and `recall` of the whole photo, are right."""
    shown = list(_photos())
    classes = sorted({name for _, _, boxes in shown for name in boxes})
    tally: Counter[str] = Counter()
    with Memory.open(scratch / 'photos', _PATIENT) as memory:
        memory.remember_many({'image': data, 'ns': name} for name, data, _ in shown)
        memory.flush()
        for thing in classes:
            for name, _, boxes in shown:
                truth = 'present' if thing in boxes else 'absent'
                located = memory.locate(thing, namespaces=name)
                recalled = memory.recall(thing, namespaces=name, reinforce=False)
                tally.update(
                    [truth, f'{truth} {located.verdict}', f'{truth} whole {recalled.verdict}']
                )
                if located.count and thing in boxes:
                    tally['on it'] += _points_into(located.hits[0].episode, boxes[thing])
                    tally['counted'] += located.count == len(boxes[thing])
    print(f'{len(shown)} photos by {len(classes)} classes')
    for truth in ('present', 'absent'):
        found, unsure, whole = (
            tally[f'{truth} {what}'] / tally[truth]
            for what in ('found', 'uncertain', 'whole found')
        )
        print(
            f'  {tally[truth]} {truth}: locate finds {found:.1%}, doubts {unsure:.1%}; '
            f'recall finds {whole:.1%}'
        )
    on_it, counted = (tally[what] / tally['present found'] for what in ('on it', 'counted'))
    print(f'  of those found: {on_it:.0%} point into the thing, {counted:.0%} are counted right')


def fit(_: Path) -> None:
    """Print the weights of a logistic regression: is a region at least half on a class's thing?"""
    encoders, shown = Encoders(_PATIENT), list(_photos())
    image, model, scorer = encoders.image, encoders.regions, scoring.Scorer(encoders)
    assert image is not None
    assert model is not None
    classes = sorted({name for _, _, boxes in shown for name in boxes})
    words = np.array([model.embed_words(name, timeout=300) for name in classes])
    crop_words = np.array([image.embed_words(name, timeout=300) for name in classes])
    features, truths = [], []
    for _name, data, boxes in shown:
        kept = regions.select(*model.propose(data), model.name_vectors())
        around = [
            regions.crop_around(box, *images.inspect(data)[1:]) for box in kept.boxes.tolist()
        ]
        for box, vector, crop in zip(*kept[:2], image.embed_crops(data, around), strict=True):
            logits = words @ vector
            seen = crop_words @ crop * image.logit_scale + image.logit_bias
            margins = logits - scorer.of_region(vector, 1).rival
            checks = seen - scorer.of_crop(crop, 1, aerial=False).rival
            features += [np.column_stack((logits, margins.clip(max=0), checks.clip(max=0)))]
            truths += [
                any(_overlap(box, b) >= 0.5 for b in boxes.get(name, ())) for name in classes
            ]
    encoders.close()
    for title, columns in (('with a crop', 3), ('without', 2)):
        x = np.column_stack((np.vstack(features)[:, :columns], np.ones(len(truths))))
        weights = np.zeros(columns + 1)
        for _step in range(30):  # Newton's method
            p = 0.5 + np.tanh(x @ weights / 2) / 2
            weights += np.linalg.solve(x.T * (p * (1 - p)) @ x, x.T @ (truths - p))
        print(f'{title}: weights and bias {weights.round(2).tolist()}')


def _overlap(one: Any, other: Any) -> float:
    shared = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    return float(shared / (sum((box[2:] - box[:2]).prod() for box in (one, other)) - shared))


def _kitchen(scratch: Path) -> Path:
    if not (bag := scratch / 'bag').exists():
        scene = public_data.read('scenes/kitchen/scene.json')
        scenes.write_bag(scene, public_data.folder() / 'scenes' / 'kitchen', bag)
    return bag


def _cpu_seconds() -> float:
    who = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return sum(sum(resource.getrusage(one)[:2]) for one in who)


def cost(scratch: Path) -> None:
    """Print what the models and the object map add to an ingest, over what `siglip` alone adds."""
    rivals = {
        'no models': Config(image_model='none'),
        'siglip alone': Config(region_model='none'),
        'pi': Config(preset='pi'),
        'default': Config(),
    }
    seconds, bag = {}, _kitchen(scratch)
    for name, config in rivals.items():
        start = _cpu_seconds()
        ingest(bag, scratch / name, config)
        seconds[name] = _cpu_seconds() - start
    base = seconds['no models']
    for name in ('pi', 'default'):
        print(f'{name}: {(seconds[name] - base) / (seconds["siglip alone"] - base):.2f} passes')


def _copy_rooms(room: Memory, site: Memory) -> None:
    """Copy the records with their vectors, images and regions."""
    stored, writer = engine_of(room).reader.records, engine_of(site).writer
    rows, rooms = list(stored.rows()), math.ceil(_KEYFRAMES / len(room))
    for number in range(rooms):
        origin = f'{(number + 1) << 40:016x}'
        for row in rows:
            record, vectors = stored.read(row) or {}, stored.vectors(row)
            record['id'] = f'{origin}-{row.seq}'
            record['links'] = [[kind, origin + one[16:]] for kind, one in record.get('links', ())]
            for name in record.keys() & {'pose', 'target'}:
                record[name][0] += _ROOM * (number % 10)
                record[name][1] += _ROOM * (number // 10)
            held = record.pop('blobs', {}).keys() & {images.IMAGE, images.REGIONS}
            draft = Draft({}, {name: (stored.attachment(row, name) or b'', '') for name in held})
            draft.vectors = {space: one.vector for space, one in vectors.items()}
            draft.made_of = {space: one.of for space, one in vectors.items()}
            record.pop('key', None)
            writer.records.put(record, draft, set())
            writer.keep_up()


def speed(scratch: Path) -> None:
    """Print the time of `locate` over that of `recall`, with the words already embedded."""
    if not (scratch / 'default').exists():
        ingest(_kitchen(scratch), scratch / 'default')
    with (
        Memory.open(scratch / 'default', _PATIENT, read_only=True) as room,
        Memory.open(scratch / 'site', _PATIENT) as site,
    ):
        _copy_rooms(room, site)
        for name in _ASKED['a thing in one room']:
            site.remember(name, target=(1.0, 2.0 * len(name)), pose=(0.0, 0.0))
        site.flush()
        stats = site.stats()
        print(f'{stats["pictures"]:,} keyframes and {stats["objects"]:,} objects')
        timing.pin_to_one_core()
        for title, names in _ASKED.items():
            for name in names:
                site.recall(name)
            counts = [site.locate(name).count for name in names]
            seconds = timing.medians({'locate': site.locate, 'recall': site.recall}, names, 20)
            print(
                f'  {title} {counts}: locate {seconds["locate"] * 1e3:.1f} ms, recall '
                f'{seconds["recall"] * 1e3:.1f} ms; {seconds["locate"] / seconds["recall"]:.1f} x'
            )


def main() -> None:
    """Run the parts that are named, or all but `fit`."""
    parts = {'photos': photos, 'fit': fit, 'cost': cost, 'speed': speed}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('parts', nargs='*', help=', '.join(parts))
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().parts or ('photos', 'cost', 'speed'):
            parts[name](Path(scratch))


if __name__ == '__main__':
    main()
