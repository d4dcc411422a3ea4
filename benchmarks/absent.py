"""How often a thing that no photo shows is `found`, with few frames stored and with many."""

import argparse
import hashlib
import random
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2

from benchmarks import public_data
from memory_node import Answer, Config, Memory
from memory_node.simulation import script
from memory_node.simulation.sensors import SimulatedCamera

_CACHE = Path(__file__).resolve().parents[1] / 'build' / 'absent'
_ABOUT_A_CLASS = (
    'Have you seen {a}?',
    'Where did you last see {a}?',
    'was there ever {a}',
    'Show me the {thing}.',
)
_ABOUT_A_CAPTION = ('Have you seen {}?', 'Where did you see {}?', 'Find {}.')


def more_frames(count: int) -> Iterator[bytes]:
    """Yield JPEGs made only from scenes that show none of the absent classes."""
    random_, camera = random.Random(0), SimulatedCamera()
    office, coco = (
        [cv2.imread(str(file)) for file in _files(name)] for name in ('office_loop', 'coco')
    )
    for at in range(count):
        if at % 5 == 4:
            picture = camera.render(script.ROUTE.duration * at / count)
        else:
            picture = random_.choice(office if at % 5 < 2 else coco)
        yield cv2.imencode('.jpg', _varied(picture, random_))[1].tobytes()


def _varied(picture: Any, random_: random.Random) -> Any:
    height, width = (int(side * random_.uniform(0.5, 1)) for side in picture.shape[:2])
    top = random_.randint(0, picture.shape[0] - height)
    left = random_.randint(0, picture.shape[1] - width)
    crop = picture[top : top + height, left : left + width]
    crop = cv2.flip(crop, 1) if random_.random() < 0.5 else crop
    return cv2.convertScaleAbs(crop, alpha=random_.uniform(0.55, 1.35))


def _files(name: str) -> list[Path]:
    return sorted((public_data.folder() / 'photos' / name).glob('*.jpg'))


def store_of(frames: list[bytes], config: Config) -> Path:
    """Return a store of these frames, all embedded. An interrupted build goes on where it was."""
    folder = (
        _CACHE / hashlib.sha256(b''.join([config.image_model.encode(), *frames])).hexdigest()[:16]
    )
    _CACHE.mkdir(parents=True, exist_ok=True)
    with Memory.open(folder, config) as memory:
        if len(memory) < len(frames):
            print(f'Embedding {len(frames):,} frames, once.', file=sys.stderr)
            memory.remember_many({'image': one, 'key': str(at)} for at, one in enumerate(frames))
        memory.flush()
    return folder


def measure(memory: Memory, *, failures: bool) -> None:
    """Print the shares found of absent classes, captions and labelled classes."""
    labels = public_data.read('photos/coco/labels.json')
    captions = [one.strip() for photo in labels['photos'] for one in photo['captions']]
    present = sorted({one for photo in labels['photos'] for one in photo['objects']})

    def recalled(texts: list[str]) -> dict[str, Answer]:
        return {text: memory.recall(text, k=1, reinforce=False) for text in texts}

    def asked(questions: Iterable[str]) -> dict[str, Answer]:
        return {one: memory.ask(one, k=1, reinforce=False) for one in questions}

    def about(things: list[str]) -> list[str]:
        return [form.format(a=_a(one), thing=one) for one in things for form in _ABOUT_A_CLASS]

    for how, answers in (
        ('recall', recalled(labels['absent'])),
        ('ask', asked(about(labels['absent']))),
    ):
        _report(f'absent classes, by {how}', answers.values(), most=0.10)
        if failures:
            print('    found:', [one for one in answers if answers[one].verdict == 'found'])
    _report('captions, by recall', recalled(captions).values(), least=0.85)
    questions = (
        _ABOUT_A_CAPTION[at % len(_ABOUT_A_CAPTION)].format(one[0].lower() + one[1:].rstrip('.'))
        for at, one in enumerate(captions)
    )
    _report('captions, by ask', asked(questions).values(), least=0.85)
    _report('labelled classes, by recall', recalled(present).values())
    _report('labelled classes, by ask', asked(about(present)).values())


def _a(thing: str) -> str:
    if thing in ('scissors', 'skis', 'broccoli'):
        return thing
    return f'{"an" if thing[0] in "aeiou" else "a"} {thing}'


def _report(name: str, answers: Iterable[Answer], least: float = 0, most: float = 1) -> None:
    verdicts = [answer.verdict for answer in answers]
    found, unsure = (verdicts.count(one) / len(verdicts) for one in ('found', 'uncertain'))
    target = f'  at least {least:.0%}' if least else f'  at most {most:.0%}' if most < 1 else ''
    missed = '' if least <= found <= most else ', MISSED'
    print(
        f'  {name:<30}{len(verdicts):4}  found {found:6.1%}  uncertain {unsure:6.1%}'
        f'{target}{missed}',
        flush=True,
    )


def main() -> None:
    """Measure with the photos alone, then among more frames."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--frames', type=int, default=1000, help='how many more; 0 skips that')
    parser.add_argument('--failures', action='store_true', help='name the absent things found')
    parser.add_argument('--rebuild', action='store_true', help='embed the frames anew')
    parser.add_argument('--preset', default='default', help='pi has another image model')
    options = parser.parse_args()
    config = Config(preset=options.preset)
    if options.rebuild:
        shutil.rmtree(_CACHE, ignore_errors=True)
    photos = [file.read_bytes() for file in _files('coco')]
    with Memory.open(store_of(photos, config), config) as memory:
        print(f'{len(photos)} photos')
        measure(memory, failures=options.failures)
        scenes = [file.read_bytes() for file in _files('office_loop')[::2]]
        answers = [memory.recall(image=one, k=1, reinforce=False) for one in scenes]
        _report('unseen scenes, by picture', answers, most=0.10)
    if options.frames:
        frames = [*photos, *more_frames(options.frames)]
        with Memory.open(store_of(frames, config), config) as memory:
            print(f'{len(photos)} photos and {options.frames:,} more frames')
            measure(memory, failures=options.failures)


if __name__ == '__main__':
    main()
