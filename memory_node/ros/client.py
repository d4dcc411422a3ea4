"""Python clients of a running node. They take `Memory`'s arguments and raise its errors.

Neither needs `rclpy.init()` or a spinning node.
"""

from typing import Any

from memory_node import checks, pictures, srv
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError
from memory_node.index.views import PICTURE
from memory_node.pictures import Picture
from memory_node.query import Answer
from memory_node.ros import messages, requests
from memory_node.ros.connection import Connection, Pending

__all__ = ['AsyncMemoryClient', 'MemoryClient']


class AsyncMemoryClient:
    """Each call returns at once with a `concurrent.futures.Future`, which can also be awaited.

    A call fails with `UnavailableError` if the node is not there within `timeout` seconds, and
    with `TimedOutError` if it is there but does not reply.
    """

    def __init__(
        self, node: str = '/memory_node', *, timeout: float = 30.0, domain_id: int | None = None
    ) -> None:
        self._timeout = checks.number('timeout', timeout, 0)
        self._connection = Connection(checks.word('node', node).rstrip('/'), domain_id)

    def close(self) -> None:
        """Leave ROS."""
        self._connection.close()

    def __enter__(self) -> 'AsyncMemoryClient':
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def remember(self, text: str = '', **fields: Any) -> Pending[str]:
        """See `Memory.remember`."""
        request = requests.remember_request({'text': text, **fields})
        return self._call('remember', request, lambda response: response.id)

    def amend(self, id: str, **fields: Any) -> Pending[None]:
        """See `Memory.amend`."""
        if not id:
            raise InvalidInputError('amend needs the id of an episode')
        return self._call('remember', requests.remember_request(fields, id), _nothing)

    def recall(self, text: str = '', **arguments: Any) -> Pending[Answer]:
        """See `Memory.recall`."""
        return self._call('recall', requests.recall_request(text, **arguments), messages.answer_of)

    def get(self, id: str) -> Pending[Episode]:
        """See `Memory.get`."""
        request = srv.Get.Request(id=checks.word('id', id))
        return self._call('get', request, lambda response: messages.episode_of(response.episode))

    def attachment(self, id: str, name: str) -> Pending[bytes]:
        """See `Memory.attachment`."""
        return self._call('get', _attachment_request(id, name), _data)

    def image(self, id: str) -> Pending[Picture]:
        """See `Memory.image`."""
        request = _attachment_request(id, PICTURE)
        return self._call('get', request, lambda response: pictures.decode(_data(response)))

    def forget(self, id: str) -> Pending[None]:
        """See `Memory.forget`."""
        return self._call('forget', srv.Forget.Request(id=checks.word('id', id)), _nothing)

    def flush(self, timeout: float | None = None) -> Pending[None]:
        """See `Memory.flush`. With no `timeout`, it waits for as long as the node is there."""
        request = srv.Flush.Request()
        waiting = None if timeout is None else checks.number('timeout', timeout, 0)
        messages.set_optional(request, 'timeout', waiting)
        return self._connection.call('flush', request, _nothing, self._timeout, extra=waiting)

    def _call(self, service: str, request: Any, convert: Any) -> Pending[Any]:
        return self._connection.call(service, request, convert, self._timeout)


class MemoryClient:
    """The calls of `AsyncMemoryClient`, each waiting for its result."""

    def __init__(
        self, node: str = '/memory_node', *, timeout: float = 30.0, domain_id: int | None = None
    ) -> None:
        self._client = AsyncMemoryClient(node, timeout=timeout, domain_id=domain_id)

    def close(self) -> None:
        """Leave ROS."""
        self._client.close()

    def __enter__(self) -> 'MemoryClient':
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def remember(self, text: str = '', **fields: Any) -> str:
        """See `Memory.remember`."""
        return self._client.remember(text, **fields).result()

    def amend(self, id: str, **fields: Any) -> None:
        """See `Memory.amend`."""
        self._client.amend(id, **fields).result()

    def recall(self, text: str = '', **arguments: Any) -> Answer:
        """See `Memory.recall`."""
        return self._client.recall(text, **arguments).result()

    def get(self, id: str) -> Episode:
        """See `Memory.get`."""
        return self._client.get(id).result()

    def attachment(self, id: str, name: str) -> bytes:
        """See `Memory.attachment`."""
        return self._client.attachment(id, name).result()

    def image(self, id: str) -> Picture:
        """See `Memory.image`."""
        return self._client.image(id).result()

    def forget(self, id: str) -> None:
        """See `Memory.forget`."""
        self._client.forget(id).result()

    def flush(self, timeout: float | None = None) -> None:
        """See `Memory.flush`."""
        self._client.flush(timeout).result()


def _attachment_request(episode_id: str, name: str) -> Any:
    return srv.Get.Request(
        id=checks.word('id', episode_id), attachments=[checks.word('attachment name', name)]
    )


def _data(response: Any) -> bytes:
    return bytes(response.attachments[0].data)


def _nothing(response: Any) -> None:
    return None
