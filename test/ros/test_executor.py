"""The executor runs callbacks as rclpy's does, and waits once for each."""

import threading

import rclpy
from rclpy.context import Context

from memory_node.ros.executor import QuietExecutor


def test_it_waits_once_for_each_callback_and_can_still_be_woken(ros_domain):
    context = Context()
    rclpy.init(context=context)
    try:
        node, executor = (
            rclpy.create_node('ticker', context=context),
            QuietExecutor(context=context),
        )
        ticks, waits, woken = [], [], threading.Event()
        timer = node.create_timer(0.05, lambda: ticks.append(None))
        executor.add_node(node)
        get_nodes = executor.get_nodes
        executor.get_nodes = lambda: waits.append(None) or get_nodes()
        while len(ticks) < 5:
            executor.spin_once()
        assert len(waits) <= 6  # Adding the node wakes it too.
        timer.cancel()
        threading.Timer(0.05, executor.create_task, [woken.set]).start()
        while not woken.is_set():
            executor.spin_once()
    finally:
        context.shutdown()
