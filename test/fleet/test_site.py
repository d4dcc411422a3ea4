"""With the settings that the manual starts with, the site is shared and the robot is not."""

import re
from pathlib import Path

import pytest
import yaml
from detector_scenes import Scene, pallet

from memory_node import Pose

MANUAL = (Path(__file__).parents[2] / 'docs/fleet.md').read_text()
SETTINGS = yaml.safe_load(re.search('```yaml(.*?)```', MANUAL, re.DOTALL)[1])['/**']
HERE = Pose(3, 4)


@pytest.fixture
def robots(fleet):
    return [
        fleet.robot(n, **SETTINGS['ros__parameters'] | {'ns': n}) for n in ('one', 'two', 'three')
    ]


@pytest.mark.parametrize(
    ('subject', 'fields', 'is_shared'),
    [
        ('aisle 3', {'state': 'blocked', 'pose': HERE}, True),
        ('the north side', {'state': 'blocked', 'pose': HERE}, True),
        ('fire door', {'state': 'open', 'source': '/door'}, True),
        ('valve 2', {'state': 'open', 'target': HERE}, True),
        ('bay 7', {'state': 'full'}, True),
        ('bay 7 light', {'state': 'off'}, True),
        ('shift', {'state': 'night', 'ns': 'site'}, True),
        ('pick', {'outcome': 'failed', 'pose': HERE}, True),
        ('pick', {'outcome': 'succeeded', 'pose': HERE}, True),
        ('go to bay 7', {'outcome': 'failed'}, True),
        ('drive', {'kind': 'event', 'labels': ['stuck'], 'pose': HERE}, True),
        ('battery', {'state': 'low', 'pose': HERE}, False),
        ('gripper', {'state': 'closed', 'pose': HERE}, False),
        ('left wheel', {'state': 'blocked', 'pose': HERE}, False),
        ('cargo door', {'state': 'open', 'pose': HERE}, False),
        ('battery', {'kind': 'event', 'labels': ['battery_low'], 'pose': HERE}, False),
        ('impact', {'kind': 'event', 'labels': ['impact'], 'pose': HERE}, False),
        ('self test', {'outcome': 'failed'}, False),
        ('pick', {'outcome': 'failed', 'pose': Pose(1, 1, frame='odom')}, False),
        ('aisle 3', {'state': 'blocked', 'ns': 'planner'}, False),
        ('lunch', {'pose': HERE}, False),
    ],
)
def test_only_what_is_about_the_site_leaves_the_robot(fleet, robots, subject, fields, is_shared):
    one, two, _ = robots
    one.remember(kind='place', subject='bay 7', target=Pose(40, 40))
    id = one.remember('as reported', subject=subject, **fields)
    fleet.run(8)
    held = {hit.episode.id for hit in two.recall(order='latest', since=0).hits}
    assert (id in held) == is_shared


def test_a_blockage_is_relayed_and_any_robot_clears_it(fleet, robots):
    one, two, three = robots
    fleet.only((one, two), (two, three))
    one.remember(subject='the north side', state='blocked', pose=HERE)
    for robot, charge in zip(robots, ('low', 'full', 'charging'), strict=True):
        robot.remember(subject='battery', state=charge, pose=HERE)
    fleet.run(15)
    assert three.state('the north side').value == 'blocked'
    three.remember(subject='the north side', state='clear')
    fleet.run(15)
    assert [robot.state('the north side').value for robot in robots] == ['clear'] * 3
    assert [robot.state('battery').value for robot in robots] == ['low', 'full', 'charging']


def test_objects_are_shared_though_the_note_that_told_of_one_is_not(fleet, robots):
    one, two, _ = robots
    one.remember('a ladder', subject='ladder', target=Pose(5, 6), pose=HERE)
    one.flush()
    fleet.run(20)
    assert [(hit.episode.target.x, hit.episode.ns) for hit in two.locate('ladder').hits] == [
        (5, 'one')
    ]
    assert two.recall(kinds='note').hits == []


def test_another_name_for_the_shared_namespace_shares_only_that(fleet):
    one, two = (fleet.robot(n, ns=n, sync_namespaces=['common']) for n in ('one', 'two'))
    one.remember(subject='aisle 3', state='blocked')
    one.remember(subject='aisle 4', state='blocked', ns='common')
    fleet.run(8)
    assert [two.state(f'aisle {n}').known for n in (3, 4)] == [False, True]


def test_one_thing_that_two_robots_saw_is_one(fleet, robots):
    for robot, x in zip(robots[:2], (5, 5.1), strict=True):
        robot.remember('a ladder', subject='ladder', target=Pose(x, 6), pose=HERE)
        robot.flush()
    fleet.run(20)
    assert [robot.locate('ladder').count for robot in robots] == [1, 1, 1]


def test_a_thing_that_one_robot_found_gone_is_gone_for_those_that_saw_it_before(fleet, robots):
    one, two, _ = robots
    for robot in (one, two):
        robot.remember('a ladder', subject='ladder', target=Pose(5, 6), pose=HERE)
        robot.flush()
    one.amend(one.locate('ladder').hits[0].episode.id, state='gone')
    fleet.run(20)
    assert [robot.locate('ladder').count for robot in robots] == [0, 0, 0]


@pytest.mark.parametrize('then', [(), (pallet(3, 1.6),)], ids=['gone', 'moved'])
def test_the_robot_that_looked_last_decides_though_another_saw_the_thing_later(fleet, robots, then):
    watching = Scene(robots[0]).stand(3, pallet())
    Scene(robots[1], time=watching.time + 100).stand(3, pallet()).locate()
    watching.time += 200
    watching.stand(10, *then).locate()
    fleet.run(30)
    for answer in (robot.locate('pallet') for robot in robots):
        spots = [round(hit.episode.target.y, 1) for hit in answer.hits[: answer.count]]
        assert spots == [thing.y for thing in then]
    assert robots[2].locate('pallet', namespaces=['two']).count == 1
