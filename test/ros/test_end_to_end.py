"""A bag goes in over DDS, and a client in another process finds its frames again."""

import json

import cv2
import pytest
from robot import START

from memory_node import Pose
from memory_node.ros.replay import replay
from memory_node.simulation import messages
from memory_node.simulation.messages import BagWriter
from memory_node.simulation.script import SIGHTINGS
from memory_node.simulation.sensors import SimulatedCamera


def write_bag(path, pictures):
    """Picture n is taken at x = 10 n + 3, between two poses, and is logged late."""
    with BagWriter(path) as bag:
        for tick in range(10 * len(pictures) + 10):
            time = START + tick / 10
            pose = messages.odometry(time, Pose(tick + 0.5, 2))
            bag.add('/odom', 'nav_msgs/msg/Odometry', time, pose)
            if tick % 10 == 6 and tick // 10 < len(pictures):
                frame = messages.image(time - 0.35, pictures[tick // 10])
                bag.add('/camera/image_raw', 'sensor_msgs/msg/Image', time, frame)


def check_found_again(start_node, client, bag, pictures, captions, settings):
    write_bag(bag, pictures)
    for restarted in (False, True):
        node = start_node(use_sim_time=True, **settings)
        if not restarted:
            replay(bag, rate=4)
        client.flush()
        for n, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
            answers = [
                client.recall(near=Pose(10 * n + 3, 2), radius=0.5),
                client.recall(since=START + n, until=START + n + 0.5),
            ]
            if settings:
                cropped = picture[8:-8, 8:-8]
                answers += [client.recall(caption, deadline=60), client.recall(image=cropped)]
            assert all(answer.hits for answer in answers), (n, restarted, answers)
            first = [answer.hits[0].episode for answer in answers]
            assert [episode.pose.x for episode in first] == pytest.approx(
                [10 * n + 3] * len(first), abs=0.01
            ), caption
            stored = cv2.resize(client.image(first[0].id), picture.shape[1::-1])
            assert cv2.absdiff(stored, picture).mean() < 8
        assert node.stop() == 0


def test_public_photos_are_found_again(start_node, client, shared_data, models, tmp_path):
    folder = shared_data / 'photos/coco'
    photos, shown = [], set()
    for photo in json.loads((folder / 'labels.json').read_text())['photos']:
        things = set(photo['objects']) - {'person'}
        if things and not things & shown and len(photos) < 6:  # So that a caption fits only one
            photos.append(photo)
            shown |= things
    pictures = [cv2.imread(str(folder / photo['file'])) for photo in photos]
    captions = [photo['captions'][0] for photo in photos]
    check_found_again(start_node, client, tmp_path / 'bag', pictures, captions, models)


def test_generated_frames_are_found_again(start_node, client, has_models, tmp_path):
    """Never skipped: where the models could not be fetched, place and time are still checked."""
    settings = {'text_model': 'minilm', 'image_model': 'siglip'} if has_models else {}
    pictures = [SimulatedCamera().render(seen.time) for seen in SIGHTINGS[:5]]
    captions = [seen.words for seen in SIGHTINGS[:5]]
    check_found_again(start_node, client, tmp_path / 'bag', pictures, captions, settings)
