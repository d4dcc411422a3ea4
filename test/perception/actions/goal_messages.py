"""What action servers send."""

import uuid

import numpy as np
from robot import START, pose_stamped

from memory_node import Pose
from memory_node.simulation.messages import header, make

ACCEPTED, EXECUTING, CANCELING, SUCCEEDED, CANCELED, ABORTED = range(1, 7)
DOCK, NAVIGATE = '/dock_robot', '/navigate_to_pose'


def name(number):
    return str(uuid.UUID(int=number))


def identity(number):
    return make('unique_identifier_msgs/UUID', np.frombuffer(number.to_bytes(16, 'big'), np.uint8))


def status(robot, t, *goals, action=DOCK):
    """Each goal is (its number, when it was accepted, its status)."""
    listed = [
        make(
            'action_msgs/GoalStatus',
            make('action_msgs/GoalInfo', identity(number), header(START + accepted).stamp),
            state,
        )
        for number, accepted, state in goals
    ]
    robot.send(f'{action}/_action/status', make('action_msgs/GoalStatusArray', listed), START + t)


def stand(robot, t, x, topic='/pose'):
    robot.send(topic, pose_stamped(START + t, Pose(x, 0)), START + t)


def goals(robot):
    return robot.episodes(kinds=['action'])
