"""Turns a request into a call of `Memory`, and chooses the thread that it runs on."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from memory_node import consolidation, validation
from memory_node.calls import Call
from memory_node.errors import UnavailableError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.query import Scope
from memory_node.questions import asking
from memory_node.reader import require
from memory_node.recall.embedding import QueryEncoder
from memory_node.results import Answer
from memory_node.ros.conversions import messages
from memory_node.ros.conversions.calls import read_episode_fields, read_request, write_response
from memory_node.ros.services.server import BoundedExecutor, Job
from memory_node.storage import record as records

_MAX_INLINE_HITS = 100
_EXAMPLES = frozenset(('image', 'audio', 'like'))  # A search by one of these needs a model.


class CallHandlers:
    """Serves the declared calls for one open memory.

    Attributes:
        last_answer: That of the last search.
        fetch: Gets an episode's attachments from other robots, while sync is on.
    """

    def __init__(
        self,
        memory: Memory,
        settle_topics: Callable[[], None],
        position: Callable[[], Pose | Geo | None],
    ) -> None:
        self.last_answer: Answer | None = None
        self.fetch: Callable[[str, Sequence[str]], None] | None = None
        self._memory = memory
        engine = engine_of(memory)
        self._encoder = QueryEncoder(engine.encoders, engine.tagger, engine.config)
        self._settle_topics = settle_topics
        self._position = position
        self._disk = BoundedExecutor('disk', 1, 256)  # One thread, so that writes keep their order
        self._model = BoundedExecutor('image model', 2, 32)
        # A thread for each request, since time in a queue would outlast its deadline.
        self._deadlines = BoundedExecutor('models', 32, 32)
        self._large = BoundedExecutor('reader', 1, 32)
        self._flushes = BoundedExecutor('backlog', 16, 16)
        self.sleep = BoundedExecutor('sleep cycle', 1, 4)
        self._closing = threading.Event()
        # The services that do more than call the method of their name
        self._special: dict[str, Callable[[Any, Any], Job]] = {
            'remember': self._remember,
            'get': self._get,
            'consolidate': self._consolidate,
            'flush': self._flush,
        }

    def handle(self, call: Call, request: Any, response: Any) -> Job:
        """Read a request, on the node's thread, and return the job that answers it."""
        if call.enabled_by and not getattr(engine_of(self._memory).config, call.enabled_by):
            raise UnavailableError(f'{call.name} is switched off: {call.enabled_by} is false')
        if call.name in self._special:
            return self._special[call.name](request, response)
        arguments = read_request(call, request)
        if call.guard:  # What has arrived on topics, and waits for its pose, must go as well.
            self._settle_topics()
        if call.here_is_robot and 'here' not in arguments:
            arguments['here'] = self._position()
        memory = self._scoped(request) if 'id' in call.arguments else self._memory

        def work() -> None:
            result = getattr(memory, call.name)(**arguments)
            if isinstance(result, Answer) and 'k' in arguments and not call.guard:
                self.last_answer = result
            elif arguments.get('yes'):  # It may show what was just deleted.
                self.last_answer = None
            write_response(call, request, response, result)

        reader = engine_of(self._memory).reader
        return reader.attempt(lambda: self._executor_for(call, arguments))[0], work

    def close(self) -> None:
        """Finish the accepted writes, close the memory, and answer all that still wait."""
        self._closing.set()
        self.sleep.close()
        self._disk.close()
        try:
            self._memory.close()
        finally:
            for executor in (self._model, self._deadlines, self._large, self._flushes):
                executor.close()

    def _executor_for(self, call: Call, arguments: Mapping[str, Any]) -> BoundedExecutor | None:
        if call.writes:
            return self._disk
        engine, is_ask = engine_of(self._memory), call.name == 'ask'
        has_text = is_ask or call.name == 'attempts' or arguments.get(call.searches)
        if (has_text and engine.encoders.text_is_remote) or (is_ask and engine.language):
            return self._deadlines  # It may wait for the user's server.
        texts, large = [arguments.get(call.searches, '')], call.large
        if is_ask:  # Which calls it will make is not known until the text model has read it.
            question = validation.text(
                'question', arguments['question'], validation.MAX_QUESTION_BYTES
            )
            texts, large = [asking.rough_topic(question)], True
        reader = engine_of(self._memory).reader
        if _EXAMPLES & arguments.keys() or any(
            self._encoder.is_slow(reader, t, regions=call.locates) for t in texts if t
        ):
            # A question may turn out not to need the image model, so it does not queue for it.
            return self._deadlines if is_ask or 'deadline' in arguments else self._model
        return self._large if large or arguments.get('k', 0) > _MAX_INLINE_HITS else None

    def _scoped(self, request: Any) -> Memory:
        """Return the memory limited to the namespaces that a request about one episode names."""
        names = validation.words('namespaces', request.namespaces)
        return Memory(engine_of(self._memory), Scope(names, names)) if names else self._memory

    def _remember(self, request: Any, response: Any) -> Job:
        """Store an episode, or amend the one that the request names."""
        fields = read_episode_fields(request) | {'durable': request.durable}

        def work() -> None:
            if request.id:
                self._scoped(request).amend(request.id, **fields)
            response.id = request.id or self._memory.remember(**fields)

        return self._disk if request.durable or _EXAMPLES & fields.keys() else None, work

    def _get(self, request: Any, response: Any) -> Job:
        """Return an episode with the attachments that are asked for, fetching any from a peer."""
        fetch = self.fetch if self.fetch and request.attachments and self._lacks(request) else None

        def work() -> None:
            if fetch:
                fetch(request.id, request.attachments)
            episode = self._scoped(request).get(request.id)
            files = {
                name: (self._memory.attachment(request.id, name), episode.attachments[name])
                for name in request.attachments
            }
            messages.write(response, 'episode', episode)
            messages.write(response, 'attachments', files)

        if fetch:  # It may wait for another robot.
            return self._deadlines, work
        return self._large if request.attachments else None, work

    def _lacks(self, request: Any) -> bool:
        reader = engine_of(self._memory).reader
        with reader.partial_snapshot() as snapshot:
            record = reader.records.read(require(snapshot, request.id))
        return bool(record and set(request.attachments).intersection(records.absent(record)))

    def _consolidate(self, request: Any, response: Any) -> Job:
        """Run a sleep cycle, which ends early if the node does."""

        def work() -> None:
            done = consolidation.run(engine_of(self._memory), self._closing.is_set)
            messages.write_result(response, done)

        return self.sleep, work

    def _flush(self, request: Any, response: Any) -> Job:
        """Wait for all that has arrived so far, on topics and through `remember`."""
        self._settle_topics()
        earlier_writes = self._disk.submit(lambda: None)

        def work() -> None:
            earlier_writes.result()
            self._memory.flush(messages.read(request, 'timeout'))

        return self._flushes, work
