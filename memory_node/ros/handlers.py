"""What each service does with an open memory, and on which thread."""

import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from memory_node import msg, validation
from memory_node.engine import recalling
from memory_node.errors import UnavailableError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.query import Scope
from memory_node.questions import plan as plans
from memory_node.results import Answer
from memory_node.ros import answers, findings, messages
from memory_node.ros.lanes import Lane
from memory_node.ros.requests import fields, questions, recall, remember
from memory_node.sleep import cycle
from memory_node.storage import record as records

Plan = tuple[Lane | None, Callable[[], None]]
_MANY_HITS = 100
_WITHOUT_SEARCH = ('state', 'place', 'lesson', 'rate', 'route')


class Handlers:
    """Each method reads a request on the executor's thread, and returns the work with its lane.

    The work fills the response in. With no lane, it is quick and runs at once.
    """

    def __init__(
        self,
        memory: Memory,
        settle_topics: Callable[[], None],
        position: Callable[[], Pose | Geo | None],
    ) -> None:
        self.last_answer: Answer | None = None
        self._memory = memory
        self._settle_topics = settle_topics
        self._position = position
        self._disk = Lane('disk', 1, 256)  # One thread, so that writes keep their order
        self._model = Lane('image model', 2, 32)
        self._hurried = Lane('models', 32, 32)  # A thread each: a queue would outlast a deadline
        self._bulk = Lane('reader', 1, 32)
        self._flushes = Lane('backlog', 16, 16)
        self.sleep = Lane('sleep cycle', 1, 4)
        self.closing = threading.Event()

    def close(self) -> None:
        """Finish the accepted writes, close the memory, and answer all that still wait."""
        self.closing.set()
        self.sleep.close()
        self._disk.close()
        try:
            self._memory.close()
        finally:
            for lane in (self._model, self._hurried, self._bulk, self._flushes):
                lane.close()

    def remember(self, request: Any, response: Any) -> Plan:
        """Store or amend an episode."""
        arguments = remember.remember_arguments(request) | {'durable': request.durable}

        def work() -> None:
            if request.id:
                self._within(request).amend(request.id, **arguments)
            response.id = request.id or self._memory.remember(**arguments)

        slow = request.durable or 'image' in arguments or 'audio' in arguments
        return self._disk if slow else None, work

    def recall(self, request: Any, response: Any) -> Plan:
        """Find episodes."""
        arguments = recall.recall_arguments(request)
        by_example = any(arguments[name] for name in ('image', 'audio', 'like'))
        lane = self._lane_for(request, slow=by_example or self._needs_model(request.text))
        return lane, lambda: self._answer(response, self._memory.recall(**arguments))

    def ask(self, request: Any, response: Any) -> Plan:
        """Answer a question. It is read here too, to learn which words it will search for."""
        arguments = questions.ask_arguments(request)
        arguments['here'] = arguments['here'] or self._position()
        with engine_of(self._memory).ground() as ground:
            plan = plans.of(request.question, ground)
        searched = () if plan.call in _WITHOUT_SEARCH else (plan.text, plan.core, plan.described)
        lane = self._lane_for(request, slow=self._needs_model(plan.where.landmark, *searched))
        return (
            lane or (self._bulk if plan.call == 'route' else None),
            lambda: self._answer(response, self._memory.ask(**arguments)),
        )

    def state(self, request: Any, response: Any) -> Plan:
        """Tell what holds for a subject."""
        arguments = questions.state_arguments(request)
        return None, lambda: findings.fill_state(response, self._memory.state(**arguments))

    def lesson(self, request: Any, response: Any) -> Plan:
        """Tell how a subject last failed, and what worked."""

        def work() -> None:
            if lesson := self._memory.lesson(request.subject, namespaces=request.namespaces):
                response.has_failure = True
                findings.fill_lesson(response, lesson)

        return None, work

    def outcomes(self, request: Any, response: Any) -> Plan:
        """Count how actions ended."""
        among = {'place': request.place, 'namespaces': request.namespaces}
        count = partial(self._memory.outcomes, request.subject, **among)
        return None, lambda: findings.fill_outcomes(response, count())

    def attempts(self, request: Any, response: Any) -> Plan:
        """Find like attempts. Their goal is never looked for in pictures."""
        arguments = recall.attempts_arguments(request)
        lane = self._lane_for(request, slow=arguments['image'] is not None)
        return lane, lambda: self._answer(response, self._memory.attempts(**arguments))

    def route(self, request: Any, response: Any) -> Plan:
        """Give the way to a place, which may be thousands of poses."""

        def work() -> None:
            if route := self._memory.route(request.place, namespaces=request.namespaces):
                response.has_path = True
                findings.fill_route(response, route)

        return self._bulk, work

    def context(self, request: Any, response: Any) -> Plan:
        """Give what surrounds an episode."""
        around = partial(
            self._within(request).context, request.id, k=request.k, kinds=request.kinds
        )
        return self._lane_for(request, slow=False), lambda: findings.fill_context(
            response, around()
        )

    def reminders(self, request: Any, response: Any) -> Plan:
        """Tell what is worth knowing at a position."""
        here = fields.place(request, 'here') or self._position()
        assert not isinstance(here, str)

        def work() -> None:
            answer = self._memory.reminders(
                here, doing=request.doing, namespaces=request.namespaces
            )
            response.verdict = answer.verdict
            answers.fill_reminders(response, answer)

        return None, work

    def feedback(self, request: Any, response: Any) -> Plan:
        """Take note that a hit helped or misled."""
        return self._disk, partial(
            self._within(request).feedback, request.id, helped=request.helped
        )

    def consolidate(self, request: Any, response: Any) -> Plan:
        """Run a sleep cycle, which ends early if the node does."""

        def work() -> None:
            for name, value in asdict(
                cycle.run(engine_of(self._memory), self.closing.is_set)
            ).items():
                setattr(response, name, value)

        return self.sleep, work

    def procedures(self, request: Any, response: Any) -> Plan:
        """List what has been learnt to fix failures."""

        def work() -> None:
            found = self._memory.procedures(
                request.subject, failure=request.failure, namespaces=request.namespaces
            )
            response.procedures = [findings.procedure_message(one) for one in found]

        return self._bulk, work

    def approve(self, request: Any, response: Any) -> Plan:
        """Set a procedure's level."""
        if not engine_of(self._memory).config.allow_approvals:
            raise UnavailableError('approvals are switched off: allow_approvals is false')

        def work() -> None:
            bounds = messages.pairs_of(request.bounds)
            procedure = self._within(request).approve(request.id, request.level, bounds=bounds)
            response.procedure = findings.procedure_message(procedure)

        return self._disk, work

    def get(self, request: Any, response: Any) -> Plan:
        """Fetch an episode, with the attachments that are asked for."""
        core = engine_of(self._memory)
        fetches = request.attachments and not core.store.read_only and self._lacks(request)

        def work() -> None:
            if fetches:
                core.recorder().fetch(request.id, request.attachments)
            episode = self._within(request).get(request.id)
            data = {name: self._memory.attachment(request.id, name) for name in request.attachments}
            response.episode = messages.episode_message(episode)
            response.attachments = [
                msg.Attachment(
                    name=name, media_type=episode.attachments[name], data=messages.octets(blob)
                )
                for name, blob in data.items()
            ]

        if fetches:  # It may wait for another robot.
            return self._hurried, work
        return self._bulk if request.attachments else None, work

    def forget(self, request: Any, response: Any) -> Plan:
        """Delete an episode."""
        return self._disk, partial(self._within(request).forget, request.id)

    def flush(self, request: Any, response: Any) -> Plan:
        """Wait for all that has arrived so far, on topics and through `remember`."""
        self._settle_topics()
        earlier_writes = self._disk.submit(lambda: None)

        def work() -> None:
            earlier_writes.result()
            self._memory.flush(messages.optional(request, 'timeout'))

        return self._flushes, work

    def _within(self, request: Any) -> Memory:
        """Return the memory that a request about one episode may reach."""
        names = validation.words('namespaces', request.namespaces)
        return Memory(engine_of(self._memory), Scope(names, names)) if names else self._memory

    def _lacks(self, request: Any) -> bool:
        archive = engine_of(self._memory).archive()
        with archive.lock:
            record = archive.record(archive.slot_of(request.id))
        return bool(record and set(request.attachments).intersection(records.absent(record)))

    def _answer(self, response: Any, answer: Answer) -> None:
        self.last_answer = answer
        answers.fill_answer(response, answer)

    def _needs_model(self, *texts: str) -> bool:
        return any(recalling.is_slow(engine_of(self._memory), text) for text in texts if text)

    def _lane_for(self, request: Any, *, slow: bool) -> Lane | None:
        if slow:
            return self._hurried if request.has_deadline else self._model
        return self._bulk if request.k > _MANY_HITS else None
