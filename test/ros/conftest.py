from contextlib import ExitStack

import pytest
import rclpy
from peer import Peer

from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess


@pytest.fixture
def start_node(ros_domain, store):
    """Starts the real node on the test's store, without models unless they are named."""
    with ExitStack() as stack:

        def start(*ros_arguments, wait=True, **parameters):
            defaults = {'store': str(store), 'text_model': 'none', 'image_model': 'none'}
            node = stack.enter_context(NodeProcess(defaults | parameters, *ros_arguments))
            if wait:
                node.wait_until_active()
            return node

        yield start


@pytest.fixture
def client(ros_domain):
    with MemoryClient(timeout=60) as client:
        yield client


@pytest.fixture
def peer(ros_domain):
    context = rclpy.Context()
    context.init(args=[])
    peer = Peer(context)
    yield peer
    peer.close()
    context.try_shutdown()
