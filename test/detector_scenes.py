"""A robot with a detector among a few things. It starts at the origin, and faces along x."""

import numpy as np

from benchmarks.simulated_site import PERFECT, Robot, Thing, planar
from memory_node import Pose

FAR_WALL = [(8.5, -40, 9, 40)]


def pallet(x=3.0, y=0.0):
    return Thing.of('pallet', x, y)


class Scene(Robot):
    def __init__(self, memory, sensor='3d', detector=PERFECT, **more):
        super().__init__(memory, sensor, detector, **more)

    def stand(self, seconds, *things, at=(0, 0, 0), rate=5, walls=FAR_WALL, quiet=False):
        for _ in range(round(seconds * rate)):
            self.look(planar(*at), things, walls, period=1 / rate, quiet=quiet)
        return self

    def drive(self, *things, y=0.0, start=-4.0, end=4.0, speed=1.0, walls=FAR_WALL):
        """Pass along x, half a minute after whatever came before."""
        self.time += 30
        for x in np.arange(start, end, speed / 5):
            self.look(planar(x, y), things, walls)
        return self

    def locate(self, text='pallet', **more):
        self.perception.finish()
        return self.memory.locate(text, k=1000, **more)

    def present(self, text='pallet', **more):
        found = [hit.episode for hit in self.locate(text, **more).hits if hit.matches]
        return sorted((one for one in found if one.state == 'present'), key=lambda o: o.stamp)

    def changes(self):
        self.perception.finish()
        said = self.memory.recall(kinds='change', order='earliest', k=1000).hits
        return [f'{hit.episode.subject} {hit.episode.labels[0]}' for hit in said]


def is_at(episode, thing):
    """Depth gives a thing's near side."""
    return np.hypot(episode.target.x - thing.x, episode.target.y - thing.y) <= thing.radius + 0.1


def spot(thing):
    return Pose(thing.x, thing.y)
