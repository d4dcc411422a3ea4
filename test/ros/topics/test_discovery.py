import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import Log
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from std_msgs.msg import String
from waiting import until

from memory_node.ros.client import MemoryClient

LATCHED = QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def texts(client, kind='note'):
    client.flush()
    return [hit.episode.text for hit in client.recall(kinds=kind, order='earliest').hits]


def told(peer, key, words):
    return until(lambda: words in peer.values('topics').get(key, ''))


def test_only_published_topics_are_taken_and_the_rest_is_explained(start_node, peer):
    peer.node.create_subscription(
        CompressedImage, '/camera/image_raw/compressed', lambda _: None, 1
    )
    peer.node.create_publisher(PointCloud2, '/points', 1)
    start_node()
    peer.publisher(Image, '/camera/image_raw')
    assert told(peer, 'left out: /camera/image_raw/compressed', 'no publisher')
    assert told(peer, 'left out: /points', 'no use for sensor_msgs/msg/PointCloud2')
    assert told(peer, 'pose source', 'none: ')
    assert '/diagnostics' not in peer.values('topics')


def test_a_latched_note_is_stored_once_while_publishers_and_the_node_come_and_go(
    start_node, peer, client
):
    latched = peer.node.create_publisher(String, '/notes', LATCHED)
    for text in ('first', 'second'):
        latched.publish(String(data=text))
    node = start_node()
    told(peer, '/notes', 'received 2')
    volatile = peer.publisher(String, '/notes')
    until(lambda: node.log().count('listening to /notes') == 2)
    volatile.publish(String(data='third'))
    told(peer, '/notes', 'received 3')
    peer.node.destroy_publisher(volatile)
    until(lambda: node.log().count('listening to /notes') == 3)
    latched.publish(String(data='fourth'))
    told(peer, '/notes', 'received 4, stored 4')
    node.stop()
    start_node()
    told(peer, '/notes', 'already stored: 3')
    peer.node.destroy_publisher(latched)
    told(peer, '/notes', 'no publisher now')
    peer.publisher(String, '/notes').publish(String(data='fifth'))
    told(peer, '/notes', 'stored 1')
    assert texts(client) == ['first', 'second', 'third', 'fourth', 'fifth']


def test_a_node_in_a_namespace_drops_another_robot_and_its_own_log(start_node, peer):
    peer.node.create_publisher(Odometry, '/bob/odom', 1)
    node = start_node('-r', '__ns:=/alice', '-r', '__node:=brain', wait=False)
    until(lambda: 'listening to /bob/odom' in node.log())
    peer.node.create_publisher(Odometry, '/alice/odom', 1)
    until(lambda: 'listening to /alice/odom' in node.log())
    until(lambda: not peer.node.count_subscribers('/bob/odom'))
    log = peer.node.create_publisher(Log, '/rosout', LATCHED)
    for name in ('alice.brain', 'bob.planner', 'alice.planner'):
        log.publish(Log(level=40, name=name, msg='No path'))
    with MemoryClient('/alice/brain', timeout=60) as client:
        assert until(lambda: texts(client, 'event')) == ['Error from alice.planner: No path']


def test_only_our_robots_statuses_are_taken_from_shared_diagnostics(start_node, peer):
    context = peer.node.context
    drivers = [
        rclpy.create_node(name, namespace=namespace, context=context)
        for namespace, name in (('/robot2', 'lift'), ('/robot1', 'arm'))
    ]
    try:
        publishers = [n.create_publisher(DiagnosticArray, '/diagnostics', 5) for n in drivers]
        start_node('-r', '__ns:=/robot1', wait=False)

        def events():
            for driver, publisher in zip(drivers, publishers, strict=True):
                name = f'{driver.get_name()}: motor'
                status = DiagnosticStatus(level=DiagnosticStatus.ERROR, name=name, message='hot')
                publisher.publish(DiagnosticArray(status=[status]))
            return texts(client, 'event')

        with MemoryClient('/robot1/memory_node', timeout=60) as client:
            until(events)
            assert events() == ['Diagnostic error: arm: motor: hot']
    finally:
        for driver in drivers:
            driver.destroy_node()
