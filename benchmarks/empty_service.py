"""A bare rclpy node with one service that does nothing, and a bare client of any service."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from lifecycle_msgs.srv import GetState  # Its request has no field, and its response a few bytes.
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor

TYPE, NAME = GetState, '/empty_service'


@contextmanager
def bare_client(kind: Any, name: str) -> Iterator[Callable[[Any], Any]]:
    """Give rclpy's own blocking call of a service, with a node and a thread of its own."""
    context = Context()
    rclpy.init(args=[], context=context)
    node = rclpy.create_node(f'to_{kind.__name__}', context=context, start_parameter_services=False)
    client, executor = node.create_client(kind, name), SingleThreadedExecutor(context=context)
    executor.add_node(node)
    thread = threading.Thread(target=executor.spin, daemon=True)
    thread.start()
    try:
        if not client.wait_for_service(60):
            raise SystemExit(f'found no service {name}')
        yield client.call
    finally:
        executor.shutdown()
        thread.join()
        node.destroy_node()
        context.try_shutdown()


def main() -> None:
    """Serve until it is ended."""
    rclpy.init()
    node = rclpy.create_node('empty_service', start_parameter_services=False)
    node.create_service(TYPE, NAME, lambda _, response: response)
    rclpy.spin(node)


if __name__ == '__main__':
    main()
