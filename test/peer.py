"""An ordinary ROS node, for a test to publish and call from."""

import threading

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from waiting import until


class Peer:
    def __init__(self, context):
        self.node = Node('test_peer', context=context)
        self.statuses = {}
        self._clients = {}
        self.node.create_subscription(DiagnosticArray, '/diagnostics', self._note, 10)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self._closed = False
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def close(self):
        self._closed = True
        self._thread.join()
        self.executor.shutdown()
        self.node.destroy_node()

    def call(self, kind, service, **fields):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, f'/memory_node/{service}')
        until(self._clients[service].service_is_ready)
        future = self._clients[service].call_async(kind.Request(**fields))
        until(future.done)
        return future.result()

    def publisher(self, kind, topic, qos=100):
        """Return a publisher, once the node has subscribed to it."""
        publisher = self.node.create_publisher(kind, topic, qos)
        until(lambda: publisher.get_subscription_count() and topic in self.values('topics'))
        return publisher

    def values(self, status):
        found = self.statuses.get(f'memory_node: {status}')
        return {pair.key: pair.value for pair in found.values} if found else {}

    def _note(self, report):
        self.statuses |= {status.name: status for status in report.status}

    def _spin(self):
        while not self._closed:
            self.executor.spin_once(0.05)
