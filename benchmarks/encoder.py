"""The Pi preset's image model against the default one: CPU time for a picture, and R@1.

    python -m benchmarks.encoder

A picture's time runs from its JPEG to its vector, on one thread and one core, with the two models
taking turns. R@1 is that of `benchmarks.quality`. The exit status is 1 if a target is missed.
"""

import os

os.environ['OPENBLAS_NUM_THREADS'] = '1'  # As in the model's own process

import sys
import time
from statistics import mean, median

from benchmarks import public_data, quality, timing
from memory_node import Config
from memory_node.encoders.manifest import ImageManifest, manifest_path, read_manifest
from memory_node.encoders.process.image_tower import ImageTower
from memory_node.encoders.session import OnnxSession

_LEAST_SPEEDUP = 2.0
_MOST_LOSS = 0.05
_ROUNDS = 3


def cpu_seconds(models: list[str]) -> dict[str, float]:
    """Return each model's median time for a photo."""
    towers = {}
    for model in models:
        manifest = read_manifest(manifest_path(Config(), model))
        assert isinstance(manifest, ImageManifest)
        towers[model] = ImageTower(manifest, OnnxSession(manifest.model, output='', threads=1))
    files = sorted((public_data.folder() / 'photos/coco').glob('*.jpg'))
    times: dict[str, list[float]] = {model: [] for model in models}
    for photo in [file.read_bytes() for file in files] * _ROUNDS:
        for model, tower in towers.items():
            start = time.process_time()
            tower.embed(photo)
            times[model].append(time.process_time() - start)
    return {model: median(samples) for model, samples in times.items()}


def main() -> int:
    """Print both models' figures, and how they compare."""
    timing.pin_to_one_core()
    models = default, fast = [Config().image_model, Config(preset='pi').image_model]
    seconds, r_at_1 = cpu_seconds(models), {}
    print(f'{"":14}{"CPU ms":>8}{"R@1":>8}{"even photos":>13}{"odd photos":>12}')
    for model in models:
        by_photo = quality.captions_alone(Config(image_model=model, provider='cpu'))
        r_at_1[model] = mean(by_photo)
        print(
            f'{model:14}{1000 * seconds[model]:8.1f}{r_at_1[model]:8.3f}'
            f'{mean(by_photo[::2]):13.3f}{mean(by_photo[1::2]):12.3f}',
            flush=True,
        )
    speedup, loss = seconds[default] / seconds[fast], r_at_1[default] - r_at_1[fast]
    slow, poor = speedup < _LEAST_SPEEDUP, loss > _MOST_LOSS
    print(f'{speedup:.2f} times as fast, target {_LEAST_SPEEDUP:g}{", MISSED" * slow}')
    print(f'{loss:.3f} of R@1 lost, target at most {_MOST_LOSS}{", MISSED" * poor}')
    return int(slow or poor)


if __name__ == '__main__':
    sys.exit(main())
