"""What each service does with an open memory, and on which thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

from memory_node import msg
from memory_node.engine import recalling
from memory_node.memory import Memory, core_of
from memory_node.ros import messages, requests
from memory_node.ros.lanes import Lane

Plan = tuple[Lane | None, Callable[[], None]]
_MANY_HITS = 100


class Handlers:
    """Each method reads a request on the executor's thread, and returns the work with its lane.

    The work fills the response in. With no lane, it is quick and runs at once.
    """

    def __init__(self, memory: Memory, settle_topics: Callable[[], None]) -> None:
        self._memory = memory
        self._settle_topics = settle_topics
        self._disk = Lane('disk', 1, 256)  # One thread, so that writes keep their order
        self._model = Lane('image model', 2, 32)
        self._bulk = Lane('reader', 1, 32)
        self._flushes = Lane('backlog', 16, 16)

    def close(self) -> None:
        """Finish the accepted writes, close the memory, and answer all that still wait."""
        self._disk.close()
        try:
            self._memory.close()
        finally:
            for lane in (self._model, self._bulk, self._flushes):
                lane.close()

    def remember(self, request: Any, response: Any) -> Plan:
        """Store or amend an episode."""
        arguments = requests.remember_arguments(request) | {'durable': request.durable}

        def work() -> None:
            if request.id:
                self._memory.amend(request.id, **arguments)
            response.id = request.id or self._memory.remember(**arguments)

        return self._disk if request.durable or 'image' in arguments else None, work

    def recall(self, request: Any, response: Any) -> Plan:
        """Find episodes."""
        arguments = requests.recall_arguments(request)
        lane = self._lane_for(request.text.strip(), arguments['image'] is not None)
        return (
            lane or (self._bulk if request.k > _MANY_HITS else None),
            lambda: messages.fill_answer(response, self._memory.recall(**arguments)),
        )

    def get(self, request: Any, response: Any) -> Plan:
        """Fetch an episode, with the attachments that are asked for."""

        def work() -> None:
            episode = self._memory.get(request.id)
            data = {name: self._memory.attachment(request.id, name) for name in request.attachments}
            response.episode = messages.episode_message(episode)
            response.attachments = [
                msg.Attachment(
                    name=name, media_type=episode.attachments[name], data=messages.octets(blob)
                )
                for name, blob in data.items()
            ]

        return self._bulk if request.attachments else None, work

    def forget(self, request: Any, response: Any) -> Plan:
        """Delete an episode."""
        return self._disk, partial(self._memory.forget, request.id)

    def flush(self, request: Any, response: Any) -> Plan:
        """Wait for all that has arrived so far, on topics and through `remember`."""
        self._settle_topics()
        earlier_writes = self._disk.submit(lambda: None)

        def work() -> None:
            earlier_writes.result()
            self._memory.flush(messages.optional(request, 'timeout'))

        return self._flushes, work

    def _lane_for(self, text: str, has_picture: bool) -> Lane | None:
        core = core_of(self._memory)
        slow = has_picture or recalling.is_slow(core, text)
        return self._model if slow else None
