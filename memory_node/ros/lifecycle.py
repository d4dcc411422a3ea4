"""What a lifecycle manager needs of the node: a reply to every transition, and Nav2's bond."""

import importlib
import threading
import time
import uuid
import warnings
from collections import Counter
from typing import Any

from lifecycle_msgs.msg import State, Transition
from rclpy.lifecycle import LifecycleNode

from memory_node.ros.component import ActiveNode, NodeComponent
from memory_node.ros.services.server import ServiceServer

_BOND = 'bond'
_HEARTBEAT_PERIOD = 0.25
_HEARTBEAT_TIMEOUT = 4.0  # Nav2's default. It is only informative: each end has its own.
_MAX_STALL = 30.0
_MANAGER_SERVICE = 'nav2_msgs/srv/ManageLifecycleNodes'
# A request can arrive before the graph says whose client sent it. If that message is lost, Fast DDS
# sends it again after 3 s.
_DISCOVERY, _SLOW_DISCOVERY = 1.0, 7.0
_PARTICIPANT = 12  # The bytes of an endpoint's id that are its process's
_CHECK_TIMEOUT = 2.0  # How long Nav2's manager waits for the state after a transition
_RESEND_FOR = 5.0  # How long a reply waits for DDS to discover its client


class ChangeStateHandler:
    """Stands in front of rclpy's `~/change_state`, which leaves an illegal request unanswered."""

    def __init__(self, node: LifecycleNode) -> None:
        self._node = node
        self._check_due = 0.0
        # rclpy has no public way to these.
        self._machine = node._state_machine  # noqa: SLF001
        change, get = node._service_change_state, node._service_get_state  # noqa: SLF001
        self._change, change.callback = change.callback, self._handle
        self._get, get.callback = get.callback, self._get_state
        for service in (change, get):
            _resend_lost_replies(service)

    @property
    def awaits_check(self) -> bool:
        """Whether a manager is about to ask for the state, and aborts if the reply is slow."""
        return time.monotonic() < self._check_due

    def _get_state(self, request: Any, response: Any) -> Any:
        self._check_due = 0.0
        return self._get(request, response)

    def _handle(self, request: Any, response: Any) -> Any:
        id, label = request.transition.id, request.transition.label
        state, state_label = self._machine.current_state
        legal = {one[1] if label else one[0] for one in self._machine.available_transitions}
        if (label or id) in legal:
            response = self._change(request, response)
            if _managers_of(self._node):
                self._check_due = time.monotonic() + _CHECK_TIMEOUT
            return response
        is_configure = label == 'configure' if label else id == Transition.TRANSITION_CONFIGURE
        is_configured = state in (State.PRIMARY_STATE_INACTIVE, State.PRIMARY_STATE_ACTIVE)
        if is_configure and is_configured and (manager := self._await_new_manager()):
            # It aborts all of Nav2 unless the node is now inactive, and will activate it next.
            self._node.get_logger().info(f'already {state_label}; handing over to {manager}')
            if state == State.PRIMARY_STATE_ACTIVE:
                self._node.trigger_deactivate()
            response.success = self._machine.current_state[0] == State.PRIMARY_STATE_INACTIVE
        else:
            self._node.get_logger().warning(
                f'the transition {label or id!r} is not allowed while the node is {state_label}'
            )
            response.success = False
        return response

    def _await_new_manager(self) -> str | None:
        """Return a manager of this node that is still configuring, and so has no bonds yet."""
        node, start = self._node, time.monotonic()
        while not (new := _managers_of(node) - _bonded(node)):
            has_nav2 = any(_MANAGER_SERVICE in of for _, of in node.get_service_names_and_types())
            if time.monotonic() - start > (_SLOW_DISCOVERY if has_nav2 else _DISCOVERY):
                return None
            time.sleep(0.05)
        return next(name for name, _ in new)


class BondPublisher(NodeComponent):
    """Sends the heartbeats that Nav2's lifecycle manager expects from each active node.

    It does not listen for the manager's, since memory should outlive Nav2. bondpy does listen, on
    a topic that all of Nav2 shares and with a queue of one, and ends the bond if it misses them.
    """

    def __init__(self, node: LifecycleNode, services: ServiceServer) -> None:
        super().__init__(node, services)
        self._publisher: Any = None
        self._ticked = 0.0
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, active: ActiveNode) -> None:
        """Begin a new bond, if its message is installed."""
        try:
            status = importlib.import_module('bond.msg').Status
            self._publisher = self._publisher or self.node.create_publisher(status, _BOND, 10)
        except (ImportError, RuntimeError) as error:  # A security policy may deny the topic.
            if _managers_of(self.node):
                self.node.get_logger().warning(
                    f"no bond with Nav2's lifecycle manager: {error}. Source Nav2's install, or "
                    "set the manager's bond_timeout to 0.0"
                )
            return
        heartbeat = status(
            id=self.node.get_name(),
            instance_id=str(uuid.uuid4()),
            heartbeat_timeout=_HEARTBEAT_TIMEOUT,
            heartbeat_period=_HEARTBEAT_PERIOD,
        )
        self._ticked = time.monotonic()
        self._stopping.clear()
        # A thread, since the manager stops all of Nav2 if one slow callback delays the heartbeats.
        self._thread = threading.Thread(target=self._beat, args=[heartbeat], daemon=True)
        self._thread.start()

    def tick(self, active: ActiveNode) -> None:
        """Note that the executor has not hung."""
        self._ticked = time.monotonic()

    def stop(self) -> None:
        """Break the bond."""
        thread, self._thread = self._thread, None
        if thread:
            self._stopping.set()
            thread.join()

    def _beat(self, heartbeat: Any) -> None:
        heartbeat.active = True
        while heartbeat.active and self.node.context.ok():
            heartbeat.active = not self._stopping.wait(_HEARTBEAT_PERIOD)
            if time.monotonic() - self._ticked < _MAX_STALL:
                heartbeat.header.stamp = self.node.get_clock().now().to_msg()
                self._publisher.publish(heartbeat)


def _resend_lost_replies(service: Any) -> None:
    """Make a service try again when a reply is dropped, since Nav2's manager waits for ever.

    Fast DDS drops the reply to a client that it has not discovered within 0.1 s, as happens when
    all of Nav2 starts at once. rclpy tells of it only with a warning.
    """
    send = service.send_response

    def send_until_taken(response: Any, header: Any) -> None:
        until = time.monotonic() + _RESEND_FOR
        while time.monotonic() < until:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter('always', RuntimeWarning)
                send(response, header)
            if not any('failed to send response' in str(one.message) for one in caught):
                return
        send(response, header)  # This time the warning is shown.

    service.send_response = send_until_taken


def _managers_of(node: LifecycleNode) -> Counter[tuple[str, str]]:
    """Return the name and namespace of each of Nav2's lifecycle managers that lists a node."""
    service, found = node.resolve_service_name('~/change_state'), Counter[tuple[str, str]]()
    for other in node.get_node_names_and_namespaces():
        try:
            offers = dict(node.get_service_names_and_types_by_node(*other))
            calls = dict(node.get_client_names_and_types_by_node(*other))
        except RuntimeError:  # It has just left.
            continue
        if [_MANAGER_SERVICE] in offers.values() and service in calls:
            found[other] += 1
    return found


def _bonded(node: LifecycleNode) -> Counter[tuple[str, str]]:
    """Count the processes with bonds by name. One that was killed stays in the graph a while."""
    ends = node.get_publishers_info_by_topic(node.resolve_topic_name(_BOND))
    by_process = {(o.node_name, o.node_namespace, *o.endpoint_gid[:_PARTICIPANT]) for o in ends}
    return Counter(one[:2] for one in by_process)
