"""The node beside real Nav2. It runs where Nav2 is sourced; see docs/nav2.md."""

import math
import signal
import time
from contextlib import ExitStack

import pytest

pytest.importorskip('nav2_msgs', reason='Nav2 is not installed, or not sourced')

import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav2.stack import PACKAGES, Base, Nav2, hall, installed
from peer import Peer
from waiting import until

from memory_node import Pose
from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess

MISSING = [p for name, p in PACKAGES.items() if not installed(f'lib/{p}/{name}')]
EXAMPLE = installed('share/memory_node_behavior_tree/trees/drive_to_object.xml')
PLANNING = ('memory_node', 'costmap_filter_info_server', 'planner_server')
DRIVING = (*PLANNING, 'controller_server', 'behavior_server', 'bt_navigator')
START, END, BLOCKAGE = (1.5, 1.5), (18.5, 1.5), (11.5, 1.5)

pytestmark = pytest.mark.skipif(bool(MISSING), reason=f'Nav2 lacks {", ".join(MISSING)}')
needs_tree_nodes = pytest.mark.skipif(not EXAMPLE, reason='memory_node_behavior_tree is not built')


@pytest.fixture
def peer(ros_domain):
    context = rclpy.Context()
    context.init(args=[])
    peer = Peer(context)
    yield peer
    peer.close()
    context.try_shutdown()


@pytest.fixture
def nav2(peer, tmp_path):
    nav2 = Nav2(peer.node, tmp_path)
    yield nav2
    nav2.stop()


@pytest.fixture
def base(peer):
    return Base(peer.node, *START)


@pytest.fixture
def start_node(ros_domain, store):
    with ExitStack() as stack:

        def start(**parameters):
            defaults = {'store': str(store), 'text_model': 'none', 'image_model': 'none'}
            defaults |= {'autostart': False, 'keepout_resolution': 0.05}
            node = stack.enter_context(NodeProcess(defaults | parameters))
            stack.callback(lambda: print(node.log()))
            return node

        yield start


@pytest.fixture
def memory(ros_domain):
    with MemoryClient(timeout=60) as client:
        yield client


def state(peer):
    return peer.call(GetState, 'get_state').current_state.label


@pytest.mark.parametrize('autostart', [False, True])
def test_the_manager_brings_the_node_up_and_holds_a_bond(start_node, nav2, peer, memory, autostart):
    node = start_node(autostart=autostart)
    assert state(peer) == ('active' if autostart else 'unconfigured')
    nav2.start('memory_node')
    assert 'memory_node connected with bond' in nav2.log()
    id = memory.remember('pallet')
    configure = Transition(id=Transition.TRANSITION_CONFIGURE)
    assert not peer.call(ChangeState, 'change_state', transition=configure).success
    for down, label, up in [('PAUSE', 'inactive', 'RESUME'), ('RESET', 'unconfigured', 'STARTUP')]:
        assert nav2.manage(down) and state(peer) == label
        assert nav2.manage(up) and memory.get(id).text == 'pallet'
    time.sleep(6)  # Longer than a bond lasts without heartbeats
    assert nav2.is_active() and 'IS DOWN' not in nav2.log()
    node.process.send_signal(signal.SIGKILL)
    until(lambda: 'memory_node IS DOWN' in nav2.log())


@pytest.mark.parametrize('how', [signal.SIGINT, signal.SIGKILL])
def test_the_node_outlives_nav2_and_joins_the_next(start_node, nav2, peer, memory, how):
    start_node()
    nav2.start('memory_node')
    nav2.stop(how)
    id = memory.remember('pallet')
    nav2.start('memory_node')
    assert 'memory_node connected with bond' in nav2.log() and memory.get(id).text == 'pallet'


def gap_to_blockage(nav2):
    """Return how near a plan along the hall comes to the blockage; NaN if there is no plan."""
    time.sleep(0.3)  # The costmap changes only twice a second.
    return min((math.dist(point, BLOCKAGE) for point in nav2.plan(*END)), default=math.nan)


def report(memory, value, **fields):
    memory.remember(subject='corridor', state=value, target=Pose(*BLOCKAGE), extent=1.8, **fields)


@pytest.mark.parametrize('map_is', ['there', 'late and growing', 'absent'])
def test_a_plan_avoids_a_far_blockage_until_it_clears(start_node, nav2, base, memory, map_is):
    def goes_through():
        return gap_to_blockage(nav2) < 0.5

    def goes_round():
        return gap_to_blockage(nav2) > 1.7

    start_node()
    if map_is == 'there':
        nav2.map.publish(hall())
    elif map_is == 'absent':
        costmap = nav2.parameters['global_costmap']['global_costmap']['ros__parameters']
        costmap |= {'plugins': ['inflation_layer'], 'width': 22, 'height': 10}
    nav2.start(*PLANNING)
    if map_is == 'late and growing':
        report(memory, 'blocked')
        nav2.map.publish(hall(length=3))
        until(lambda: 'Resizing costmap to 100 X 200' in nav2.log('planner_server'))
        report(memory, 'clear')
        nav2.map.publish(hall())
    until(goes_through)
    report(memory, 'blocked')
    until(goes_round)
    report(memory, 'clear')
    until(goes_through)
    report(memory, 'blocked', valid_for=8)
    until(goes_round)
    until(goes_through)


@needs_tree_nodes
def test_the_example_tree_drives_to_what_memory_located(start_node, nav2, base, memory):
    start_node()
    nav2.map.publish(hall())
    nav2.start(*DRIVING)
    jack = (6.0, 6.8)  # Round the end of the shelves
    memory.remember(subject='bay door', state='open')
    assert not nav2.run(EXAMPLE) and (base.x, base.y) == START
    memory.remember('pallet jack', target=Pose(*jack))
    until(lambda: memory.locate('pallet jack').goal)
    assert nav2.run(EXAMPLE)
    assert 0.4 < math.dist((base.x, base.y), jack) < 1.6
    bearing = math.atan2(jack[1] - base.y, jack[0] - base.x)
    assert abs(math.remainder(bearing - base.yaw, math.tau)) < 0.7
    lesson = memory.lesson('fetch the pallet jack')
    assert math.dist((lesson.failure.pose.x, lesson.failure.pose.y), START) < 0.01
    assert math.dist((lesson.fix.pose.x, lesson.fix.pose.y), (base.x, base.y)) < 0.2
    (drive,) = until(lambda: memory.recall(labels=['navigate_to_pose'], outcome='succeeded').hits)
    assert math.dist((drive.episode.target.x, drive.episode.target.y), (base.x, base.y)) < 0.5
    (refused,) = memory.recall(labels=['navigate_to_pose'], outcome='failed').hits
    assert refused.episode.target is None


@needs_tree_nodes
def test_a_tree_node_fails_unless_memory_is_sure(start_node, nav2, base, memory, tmp_path):
    start_node()
    nav2.map.publish(hall())
    nav2.start(*DRIVING)
    memory.remember(subject='bay door', state='open')
    memory.remember(subject='gate', state='open', stamp=time.time() - 60, valid_for=5)
    memory.remember('ladder', target=Pose(8, 1))
    memory.remember('trolley', target=Pose(8, 1, map_id='first floor'))
    memory.remember('crate', target=Pose(200, 200))
    memory.remember('bucket', target=Pose(9, 1))
    memory.remember('the bucket is gone', target=Pose(9, 1))
    memory.remember('somebody mentioned a drill')
    until(lambda: memory.locate('ladder').goal)
    # For each node, what it logs on failing; None if it succeeds.
    cases = {
        'IsState subject="Bay Door" value="open"': None,
        'IsState subject="bay door" value="shut"': 'bay door is open',
        'IsState subject="door" value="open"': "memory knows 'bay door', not 'door'",
        'IsState subject="gate" value="open"': 'gate is unknown',
        'IsState subject="hatch" value="unknown"': 'hatch is unknown',
        'IsState subject="{unset}" value="open"': "the port 'subject' has no usable value",
        'IsState subject="gate" value="open" memory="nobody"': '/nobody/state is not available',
        'LocateObject text="ladder" goal="{to}"': None,
        'LocateObject text="ladder"': 'setOutput() failed',
        'LocateObject text=" " goal="{to}"': "the port 'text' is empty",
        'LocateObject text="piano" goal="{to}"': 'the verdict is none',
        'LocateObject text="bucket" goal="{to}"': 'the verdict is none',
        'LocateObject text="drill" goal="{to}"': 'the verdict is uncertain',
        'LocateObject text="crate" goal="{to}"': 'there is no pose to drive to',
        'LocateObject text="ladder" goal="{to}" map_id="first floor"': 'not those in the ports',
        'LocateObject text="ladder" goal="{to}" frame="odom"': 'not those in the ports',
        'LocateObject text="trolley" goal="{to}"': 'there is no pose to drive to',
        'LocateObject text="ladder" goal="{to}" near_place="attic"': 'attic',
        'RememberOutcome subject="sweep" outcome="canceled"': None,
        'RememberOutcome subject="sweep" outcome="so-so"': 'so-so',
    }
    for number, (node, why) in enumerate(cases.items()):
        tree, name = tmp_path / f'{number}.xml', f'case {number}'
        # An exception aborts a goal too, so a node that should fail is inverted.
        body = f'<{node} name="{name}"/>'
        body = body if why is None else f'<Inverter>{body}</Inverter>'
        tree.write_text(
            f'<root BTCPP_format="4"><BehaviorTree ID="{name}">{body}</BehaviorTree></root>'
        )
        assert nav2.run(tree), node
        if why is not None:
            assert why in nav2.log('bt_navigator').partition(f'{name}: ')[2].split('\n')[0], node
