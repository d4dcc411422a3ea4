"""The Pi preset's models against the default ones: CPU time for a picture, and R@1.

    python -m benchmarks.encoder

A picture's time runs from its JPEG to its vector, on one thread and one core, with the models
taking turns. A keyframe is the image model on the frame and on one crop, and the region model.
R@1 is that of `benchmarks.quality`. The exit status is 1 if a target is missed.
"""

import os

os.environ['OPENBLAS_NUM_THREADS'] = '1'  # As in the model's own process

import sys
import time
from statistics import mean, median

from benchmarks import public_data, quality, timing
from memory_node import Config
from memory_node.encoders.manifest import (
    ImageManifest,
    RegionManifest,
    manifest_path,
    read_manifest,
)
from memory_node.encoders.process.image_tower import ImageTower, RegionTower
from memory_node.encoders.session import OnnxSession

_LEAST_SPEEDUP = 2.0
_MOST_LOSS = 0.05
_MAX_KEYFRAME_PASSES = 1.6
_ROUNDS = 3


def cpu_seconds(models: list[str]) -> dict[str, float]:
    """Return each model's median time for a photo."""
    towers: dict[str, ImageTower | RegionTower] = {}
    for model in models:
        manifest = read_manifest(manifest_path(Config(), model))
        session = OnnxSession(manifest.model, output='', threads=1)
        if isinstance(manifest, RegionManifest):
            towers[model] = RegionTower(manifest, session)
        else:
            assert isinstance(manifest, ImageManifest)
            towers[model] = ImageTower(manifest, session)
    files = sorted((public_data.folder() / 'photos/coco').glob('*.jpg'))
    times: dict[str, list[float]] = {model: [] for model in models}
    for photo in [file.read_bytes() for file in files] * _ROUNDS:
        for model, tower in towers.items():
            start = time.process_time()
            tower.embed(photo)
            times[model].append(time.process_time() - start)
    return {model: median(samples) for model, samples in times.items()}


def main() -> int:
    """Print the models' figures, and how they compare."""
    timing.pin_to_one_core()
    models = default, fast = [Config().image_model, Config(preset='pi').image_model]
    region_models = [Config().region_model, Config(preset='pi').region_model]
    seconds, r_at_1 = cpu_seconds(models + region_models), {}
    print(f'{"":14}{"CPU ms":>8}{"R@1":>8}{"even photos":>13}{"odd photos":>12}')
    for model in models:
        by_photo = quality.captions_alone(Config(image_model=model, provider='cpu'))
        r_at_1[model] = mean(by_photo)
        print(
            f'{model:14}{1000 * seconds[model]:8.1f}{r_at_1[model]:8.3f}'
            f'{mean(by_photo[::2]):13.3f}{mean(by_photo[1::2]):12.3f}',
            flush=True,
        )
    for model in region_models:
        print(f'{model:14}{1000 * seconds[model]:8.1f}')
    passes = (2 * seconds[fast] + seconds[region_models[1]]) / seconds[default]
    costly = passes > _MAX_KEYFRAME_PASSES
    speedup, loss = seconds[default] / seconds[fast], r_at_1[default] - r_at_1[fast]
    slow, poor = speedup < _LEAST_SPEEDUP, loss > _MOST_LOSS
    print(f'{speedup:.2f} times as fast, target {_LEAST_SPEEDUP:g}{", MISSED" * slow}')
    print(f'{loss:.3f} of R@1 lost, target at most {_MOST_LOSS}{", MISSED" * poor}')
    target = f'target at most {_MAX_KEYFRAME_PASSES}{", MISSED" * costly}'
    print(f'A keyframe on pi takes {passes:.2f} passes of {default}, {target}')
    return int(slow or poor or costly)


if __name__ == '__main__':
    sys.exit(main())
