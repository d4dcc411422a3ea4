"""Real Nav2 servers, with a simulated base and a map from the test's own node."""

import math
import os
import signal
import subprocess
import time
from array import array
from pathlib import Path

import numpy as np
import yaml
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped, TransformStamped, Twist, TwistStamped
from nav2_msgs.action import ComputePathToPose, NavigateToPose
from nav2_msgs.srv import ManageLifecycleNodes
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.action import ActionClient
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from waiting import until

from memory_node.ros.component import LATCHED

PACKAGES = {
    'costmap_filter_info_server': 'nav2_map_server',
    'planner_server': 'nav2_planner',
    'controller_server': 'nav2_controller',
    'behavior_server': 'nav2_behaviors',
    'bt_navigator': 'nav2_bt_navigator',
    'lifecycle_manager': 'nav2_lifecycle_manager',
}
RESOLUTION = 0.05


def installed(path):
    """Return a file of a sourced ROS package, or None."""
    prefixes = filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep))
    return next(filter(Path.exists, (Path(prefix, path) for prefix in prefixes)), None)


def pose_at(x, y, yaw=0.0):
    stamped = PoseStamped()
    stamped.header.frame_id = 'map'
    stamped.pose.position.x, stamped.pose.position.y = float(x), float(y)
    stamped.pose.orientation.z, stamped.pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return stamped


def hall(length=20):
    """Return a hall 8 m wide. Shelves from x = 4 to 17 part a south corridor from a north one."""
    y, x = np.mgrid[-1:9:RESOLUTION, -1 : length + 1 : RESOLUTION]
    is_wall = (x < 0) | (x > length) | (y < 0) | (y > 8)
    cells = np.where(is_wall | (x > 4) & (x < 17) & (y > 3) & (y < 5), 100, 0).astype(np.int8)
    grid = OccupancyGrid(data=array('b', cells.tobytes()))
    grid.header.frame_id = 'map'
    grid.info.height, grid.info.width = cells.shape
    grid.info.resolution, grid.info.origin = RESOLUTION, pose_at(-1, -1).pose
    return grid


class Base:
    """A robot that moves exactly as `cmd_vel` says."""

    def __init__(self, node, x, y):
        self.x, self.y, self.yaw = x, y, 0.0
        self._node, self._twist, self._time = node, Twist(), time.monotonic()
        self._tf = node.create_publisher(TFMessage, '/tf', 100)
        self._odom = node.create_publisher(Odometry, '/odom', 10)
        node.create_subscription(TwistStamped, '/cmd_vel', self._command, 1)
        node.create_timer(0.04, self._step)

    def _command(self, message):
        self._twist = message.twist

    def _step(self):
        before, self._time = self._time, time.monotonic()
        seconds = min(self._time - before, 0.1)
        self.x += self._twist.linear.x * seconds * math.cos(self.yaw)
        self.y += self._twist.linear.x * seconds * math.sin(self.yaw)
        self.yaw += self._twist.angular.z * seconds
        odom = Odometry(child_frame_id='base_link')
        odom.header.frame_id, odom.header.stamp = 'odom', self._node.get_clock().now().to_msg()
        odom.pose.pose, odom.twist.twist = pose_at(self.x, self.y, self.yaw).pose, self._twist
        moved = TransformStamped(header=odom.header, child_frame_id='base_link')
        moved.transform.translation.x, moved.transform.translation.y = self.x, self.y
        moved.transform.rotation = odom.pose.pose.orientation
        fixed = TransformStamped(child_frame_id='odom')
        fixed.header.frame_id, fixed.header.stamp = 'map', odom.header.stamp
        self._tf.publish(TFMessage(transforms=[fixed, moved]))
        self._odom.publish(odom)


class Nav2:
    """Starts servers under a lifecycle manager, and calls them."""

    def __init__(self, node, folder):
        self.parameters = yaml.safe_load(Path(__file__).with_name('nav2_params.yaml').read_text())
        self.map = node.create_publisher(OccupancyGrid, '/map', LATCHED)
        self._node, self._folder = node, folder
        self._processes = {}
        # Made early: DDS may lose the request of a client that the server has yet to discover.
        self._is_active = node.create_client(Trigger, '/lifecycle_manager/is_active')
        self._manage = node.create_client(ManageLifecycleNodes, '/lifecycle_manager/manage_nodes')
        self._planner = ActionClient(node, ComputePathToPose, '/compute_path_to_pose')
        self._navigator = ActionClient(node, NavigateToPose, '/navigate_to_pose')

    def start(self, *managed):
        """Return once the manager has brought up these nodes, which may include ours."""
        self.parameters['lifecycle_manager'] = {
            'ros__parameters': {'node_names': list(managed), 'autostart': True}
        }
        self.parameters['/**'] = {'ros__parameters': {'enable_stamped_cmd_vel': True}}
        file = self._folder / 'nav2.yaml'
        file.write_text(yaml.safe_dump(self.parameters))
        for name in (*filter(PACKAGES.get, managed), 'lifecycle_manager'):
            command = [installed(f'lib/{PACKAGES[name]}/{name}'), '--ros-args']
            with (self._folder / f'{name}.log').open('w') as log:
                self._processes[name] = subprocess.Popen(
                    [*command, '--params-file', file], stdout=log, stderr=log
                )
        until(self._is_up, 120)

    def _is_up(self):
        ended = [name for name, process in self._processes.items() if process.poll() is not None]
        assert not ended and 'Aborting' not in self.log()
        return 'Managed nodes are active' in self.log()

    def stop(self, how=signal.SIGINT):
        for process in self._processes.values():
            process.send_signal(how)
        while self._processes:
            name, process = self._processes.popitem()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            print(self.log(name))

    def log(self, name='lifecycle_manager'):
        return (self._folder / f'{name}.log').read_text()

    def is_active(self):
        return self._call(self._is_active)

    def manage(self, command):
        return self._call(self._manage, command=getattr(ManageLifecycleNodes.Request, command))

    def _call(self, client, **fields):
        """Ask the manager, and ask again if it neither replies nor logs that it has begun.

        Its services have the default QoS of Fast DDS, which is best effort.
        """
        until(client.service_is_ready)
        logged = self.log()
        for _ in range(3):
            reply = client.call_async(client.srv_type.Request(**fields))
            deadline = time.monotonic() + 10
            while time.monotonic() < deadline:
                if reply.done() or self.log() != logged:
                    return _result(reply).success
                time.sleep(0.05)
            print(f'{client.srv_name} did not get the request')
        raise TimeoutError(client.srv_name)

    def plan(self, x, y):
        """Return the points of a path from the robot, or none."""
        path = self._act(self._planner, ComputePathToPose.Goal(goal=pose_at(x, y))).result.path
        return [(one.pose.position.x, one.pose.position.y) for one in path.poses]

    def run(self, tree):
        """Tell whether a behaviour tree succeeds."""
        goal = NavigateToPose.Goal(pose=pose_at(math.nan, math.nan), behavior_tree=str(tree))
        return self._act(self._navigator, goal).status == GoalStatus.STATUS_SUCCEEDED

    def _act(self, client, goal):
        async def send():
            handle = await client.send_goal_async(goal)
            assert handle.accepted
            return await handle.get_result_async()

        until(client.server_is_ready)
        # On the executor's thread: rclpy drops a reply that comes before the request is noted.
        return _result(self._node.executor.create_task(send))


def _result(future):
    until(future.done, 120)
    return future.result()
