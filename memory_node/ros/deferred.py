"""Services that may reply later, from another thread."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

Reply = Callable[[Any], None]
NOTIFICATION_QOS = QoSProfile(depth=10)
SERVICE_QOS = QoSProfile(depth=200)  # The default of 10 silently loses a burst of requests.


def create_deferred_service(
    node: Node, service_type: Any, name: str, handle: Callable[[Any, Any, Reply], None]
) -> Any:
    """Serve `name` with `handle(request, response, reply)`, which calls `reply(response)` once.

    rclpy's own way to reply later is a coroutine, which its executor polls without sleeping: a
    whole core for as long as the reply takes. So the executor's call to `send_response`, the one
    place that is given the request's header, starts the work instead of ending it.
    """
    taken: list[Any] = []

    def take(request: Any, response: Any) -> Any:
        taken.append(request)
        return response

    def start(response: Any, header: Any) -> None:
        handle(taken.pop(), response, lambda finished: send(finished, header))

    service = node.create_service(service_type, name, take, qos_profile=SERVICE_QOS)
    send, service.send_response = service.send_response, start
    return service
