"""The `memory_node` executable."""

import signal
import sys
import threading

from memory_node.errors import MemoryNodeError
from memory_node.ros import require_ros


def main() -> int:
    """Run the node until Ctrl-C or SIGTERM, then put everything on disk."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    try:
        require_ros()
        return _run(stopping)
    except MemoryNodeError as error:
        print(f'memory_node: {error}', file=sys.stderr)
        return 1


def _run(stopping: threading.Event) -> int:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from memory_node.ros.executor import QuietExecutor
    from memory_node.ros.node import MemoryNode

    # rclpy's own handler would shut ROS down before the last messages were taken.
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except Exception as error:  # rclpy's error types are private.
        raise MemoryNodeError(f'cannot start ROS: {error}') from None
    try:
        node = MemoryNode()
        if node.settings.autostart:
            for transition in (node.trigger_configure, node.trigger_activate):
                transition()
                if node.failure:
                    return 1
        executor = QuietExecutor()
        executor.add_node(node)
        try:
            while not stopping.is_set():
                try:
                    executor.spin_once()
                except Exception as error:  # Such as a string that is not UTF-8
                    node.get_logger().error(f'a request could not be read: {error}')
                    stopping.wait(0.01)
        finally:
            closed = node.close()
            executor.shutdown()
            node.destroy_node()
        return 0 if closed else 1
    finally:
        rclpy.try_shutdown()


if __name__ == '__main__':
    sys.exit(main())
