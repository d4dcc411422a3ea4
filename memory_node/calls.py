"""Each call that a planner can make, declared once, as a method of `Calls`.

The node's services, both clients, memctl's commands and the MCP tools are all built from these
declarations. `Memory` has a method with the same name and arguments, which does the work. A
planner imports this module with only NumPy installed.
"""
# mypy: disable-error-code="empty-body"

import inspect
import re
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, wraps
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

from memory_node import images, signals, validation
from memory_node.episode import OUTCOMES, Episode, check_fields, check_pose
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose
from memory_node.images import BgrImage
from memory_node.query import ORDERS, Names, check_k
from memory_node.results import (
    LEVELS,
    Answer,
    Consolidation,
    Context,
    Lesson,
    Outcomes,
    Procedure,
    Route,
    State,
)

_Arguments = ParamSpec('_Arguments')
_Result = TypeVar('_Result')
_Returned = TypeVar('_Returned', covariant=True)

_Id = Annotated[str, 'id']
_Time = Annotated[float | None, 'time']
_Audio = Annotated[bytes | None, 'audio']
_Embedding = Annotated[Any, 'embedding']


def _check_position(name: str, value: Any) -> Pose | Geo:
    return value if isinstance(value, Geo) else check_pose(name, value)


def _check_place(name: str, value: Any) -> Pose | Geo | str:
    if not isinstance(value, str):
        return _check_position(name, value)
    if not value:  # In a request it would mean anywhere.
        raise InvalidInputError(f'{name} is an empty name')
    return validation.word(name, value)


def _check_audio(name: str, value: Any) -> bytes:
    signals.check_wav(value)
    return bytes(value)


# The types that an argument may have. Each has a name, by which memctl and the MCP server look up
# how it is typed in, and a check that makes a value safe to put in a request.
# `Annotated[str, ('a', 'b')]` is text with those choices.
_TYPES: dict[Any, tuple[str, Callable[[str, Any], Any]]] = {
    str: ('text', validation.text),
    str | None: ('text', validation.text),
    _Id: ('id', validation.word),
    bool: ('flag', validation.flag),
    int: ('count', lambda name, v: check_k(v) if name == 'k' else validation.integer(name, v)),
    float | None: ('number', validation.number),
    _Time: ('time', validation.number),
    Names: ('names', validation.words),
    Mapping[str, str] | None: ('pairs', lambda _, v: check_fields({'attributes': v})['attributes']),
    Pose | Geo | None: ('position', _check_position),
    Pose | Geo | str | None: ('place', _check_place),
    BgrImage | bytes | None: ('image', lambda name, value: images.as_file(value)),
    _Audio: ('audio', _check_audio),
    _Embedding: ('embedding', lambda name, value: validation.unit_vector(value)),
}
# For the arguments that a call's docstring does not describe
_COMMON_HELP = {
    'id': "The episode's id",
    'subject': "A short name, such as 'north corridor' or 'dock'",
    'here': "The robot's position",
    'near': "A position, or a place's name",
    'radius': 'Metres around `near`',
    'since': 'Only episodes last seen at or after this time',
    'until': 'Only episodes that began at or before this time',
    'at': 'An earlier time to ask about',
    'kinds': 'Such as observation, event, action, state, place, note, insight',
    'namespaces': 'Only episodes in any of these namespaces',
    'k': 'The most episodes to return',
    'deadline': 'Seconds after which a model is skipped instead of waited for',
}


@dataclass(frozen=True)
class CallArgument:
    """One argument of a call. `type` is a name from `_TYPES`."""

    name: str
    type: str
    check: Callable[[str, Any], Any]
    choices: tuple[str, ...]
    help: str
    positional: bool
    required: bool
    default: Any


@dataclass(frozen=True)
class Call:
    """A declared call. All but `method` are the options of `@_call`.

    Attributes:
        srv: Its type in `memory_node.srv`, if that is not its name in CamelCase.
        via: The call whose service carries it, if it has no service of its own.
        reply: The response field that holds the result. By default each field of the result has
            the response field of the same name.
        found: The response field that is false when the result is None.
        writes: It changes the store, so it runs on the node's disk thread, and memctl opens the
            store to write.
        own_only: A scoped caller may use it only on episodes in its own namespace.
        enabled_by: The setting that must be on for the node to serve it.
        searches: The text argument that may need the image model, and so a worker thread.
        large: Its result may be large, so the node builds it on a worker thread.
        here_is_robot: Without `here`, the node gives the robot's position.
        long_running: A client waits for the reply for as long as the node is there.
        command: memctl has a command for it.
        tool: The arguments of its MCP tool, if it has one. A tool only reads, and returns a type
            that `cli.mcp_replies.REPLIES` lists.
    """

    method: Callable[..., Any]
    srv: str = ''
    via: str = ''
    reply: str = ''
    found: str = ''
    writes: bool = False
    own_only: bool = False
    enabled_by: str = ''
    searches: str = ''
    large: bool = False
    here_is_robot: bool = False
    long_running: bool = False
    command: bool = True
    tool: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The name of its method, service, command and tool."""
        return self.method.__name__

    @property
    def description(self) -> str:
        """Its docstring, without the arguments."""
        return (inspect.getdoc(self.method) or '').partition('\n\nArgs:')[0]

    @cached_property
    def signature(self) -> inspect.Signature:
        """The method's signature, `self` included."""
        return inspect.signature(self.method)

    @cached_property
    def result(self) -> Any:
        """The type that it returns; of `X | None`, X."""
        declared = self.signature.return_annotation
        return get_args(declared)[0] if isinstance(declared, UnionType) else declared or NoneType

    @cached_property
    def arguments(self) -> dict[str, CallArgument]:
        """Its named arguments, in order."""
        section = (inspect.getdoc(self.method) or '').partition('\n\nArgs:')[2]
        entries = re.findall(r'^    (\w+): (.*(?:\n {8}.*)*)', section, re.MULTILINE)
        helps = _COMMON_HELP | {name: ' '.join(text.split()).rstrip('.') for name, text in entries}
        _, *parameters = self.signature.parameters.values()
        return {
            p.name: _argument(p, helps.get(p.name, ''))
            for p in parameters
            if p.kind is not p.VAR_KEYWORD
        }

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments of one use by name, checked, and without those that are None."""
        if 'fields' not in self.signature.parameters and (odd := kwargs.keys() - self.arguments):
            raise validation.unknown('argument', min(odd), self.arguments)
        given = self.signature.bind(None, *args, **kwargs).arguments
        checked = dict(given.get('fields', {}))
        for name, argument in self.arguments.items():
            value = given.get(name, argument.default)
            if argument.type == 'flag' and not argument.required:
                value = bool(value)
            may_be_none = argument.default in (None, '') and not argument.required
            if value is not None or not may_be_none:
                checked[name] = argument.check(name, value)
        return checked


def _argument(parameter: inspect.Parameter, help: str) -> CallArgument:
    annotation, choices = parameter.annotation, ()
    if get_origin(annotation) is Annotated and annotation not in _TYPES:
        annotation, choices = get_args(annotation)
    if annotation not in _TYPES:
        raise TypeError(f'the argument {parameter} has a type that is not in _TYPES')
    required = parameter.default is parameter.empty
    return CallArgument(
        parameter.name,
        *_TYPES[annotation],
        choices,
        help,
        positional=parameter.kind is not parameter.KEYWORD_ONLY,
        required=required,
        default=None if required else parameter.default,
    )


class Pending(Future[_Result], Generic[_Result]):
    """A reply that is on its way: a `concurrent.futures.Future` that can also be awaited."""

    def __await__(self) -> Generator[Any, None, _Result]:
        import asyncio  # It is slow to import, and memctl never awaits.

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # In an rclpy coroutine, which is polled
            while not self.done():
                yield
            return self.result()
        return (yield from asyncio.wrap_future(self, loop=loop).__await__())


class _Method(Protocol[_Arguments, _Returned]):
    """Tells a type checker that a call returns its result or a `Pending`, by the client."""

    @overload
    def __get__(self, client: None, owner: Any) -> Callable[..., Any]: ...
    @overload
    def __get__(self, client: 'BlockingCalls', owner: Any) -> Callable[_Arguments, _Returned]: ...
    @overload
    def __get__(self, client: Any, owner: Any) -> Callable[_Arguments, Pending[_Returned]]: ...


CALLS: dict[str, Call] = {}


def _call(
    **options: Any,
) -> Callable[[Callable[Concatenate[Any, _Arguments], _Result]], _Method[_Arguments, _Result]]:
    """Declare a call, with the options that `Call` describes."""

    def declare(declared: Callable[..., Any]) -> Any:
        call = CALLS[declared.__name__] = Call(declared, **options)

        @wraps(declared)
        def method(self: 'Calls', /, *args: Any, **kwargs: Any) -> Any:
            return self._invoke(call, call.bind(args, kwargs))

        return method

    return declare


class Calls:
    """The calls. A docstring here is also memctl's help, and what a language model reads."""

    def _invoke(self, call: Call, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    @_call(reply='id', writes=True)
    def remember(self, /, text: str = '', **fields: Any) -> str:
        """Store one episode, and return its id.

        Args:
            text: What happened.
            **fields: Those of `Memory.remember`.
        """

    @_call(via='remember', writes=True, own_only=True, command=False)
    def amend(self, /, id: _Id, **fields: Any) -> None:
        """Add to an episode, with the fields that `remember` takes."""

    @_call(
        searches='text',
        tool=(
            *('text', 'near', 'radius', 'since', 'until'),
            *('kinds', 'subject', 'outcome', 'order', 'k'),
        ),
    )
    def recall(
        self,
        /,
        text: str = '',
        *,
        image: BgrImage | bytes | None = None,
        audio: _Audio = None,
        like: str | None = None,
        embedding: _Embedding = None,
        space: str | None = None,
        k: int = 10,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: _Time = None,
        until: _Time = None,
        kinds: Names = None,
        labels: Names = None,
        subject: str | None = None,
        outcome: Annotated[str | None, OUTCOMES] = None,
        namespaces: Names = None,
        order: Annotated[str, ORDERS] = 'relevance',
        reinforce: bool = True,
        deadline: float | None = None,
        state: str | None = None,
        not_kinds: Names = None,
        around: bool = False,
    ) -> Answer:
        """Find what the robot saw, did or was told, by words, place and time.

        Filters alone are a whole query. For 'where did I last see it', use order 'latest'.

        Args:
            text: What to look for, in text and in images.
            image: A JPEG or PNG image to look for.
            audio: A WAV file to look for.
            like: The id of an episode to find others like.
            labels: Only episodes with all of these labels.
            subject: Only episodes about this, such as 'north corridor' or 'dock'.
            outcome: Only actions that ended this way.
            order: 'relevance' returns the best, matching or not; the others, matches only.
            state: Only reports of this value, such as 'open'.
            not_kinds: Only episodes of none of these kinds.
            around: Also look just outside a place that the text names.
        """

    @_call(here_is_robot=True, tool=('question', 'here', 'k'))
    def ask(
        self,
        question: str,
        *,
        here: Pose | Geo | None = None,
        namespaces: Names = None,
        k: int = 10,
        reinforce: bool = True,
        deadline: float | None = None,
    ) -> Answer:
        """Answer one short English question, such as 'Where did I last see a pallet?'.

        `understood` shows the call that it became. If that is not what you meant, make the call.

        Args:
            question: The question, in English.
            here: The robot's position, for 'here'.
        """

    @_call(tool=('subject', 'at'))
    def state(self, subject: str, *, at: _Time = None, namespaces: Names = None) -> State:
        """Tell what holds for a subject now, or held `at` a time: a door open, a corridor blocked.

        The value is 'unknown' if it was never reported, or the last report is too old to trust.
        """

    @_call(found='has_failure', tool=('subject',))
    def lesson(
        self,
        subject: str,
        *,
        namespaces: Names = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: _Time = None,
        until: _Time = None,
    ) -> Lesson | None:
        """Tell how an action last failed, what was tried in vain, and what fixed it.

        A `procedure` has steps that worked before. An operator has cleared it, within its
        `bounds`, only if its level is 'approved' or 'automatic'.

        Args:
            subject: The action's subject, such as 'dock'; '*' for any.
        """

    @_call()
    def outcomes(
        self,
        subject: str = '',
        *,
        place: str = '',
        namespaces: Names = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: _Time = None,
        until: _Time = None,
    ) -> Outcomes:
        """Count how actions ended, by subject and by place.

        Evicted actions count too, unless a position or a time is given.

        Args:
            subject: Only actions with this subject, such as 'dock'.
            place: Only actions in the place of this name.
        """

    @_call()
    def attempts(
        self,
        goal: str = '',
        *,
        image: BgrImage | bytes | None = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        namespaces: Names = None,
        k: int = 10,
        deadline: float | None = None,
    ) -> Answer:
        """Tell how similar attempts ended: those with the same goal, place and scene.

        Args:
            goal: Their subject, or words from their text.
            image: What the robot sees, as a JPEG or PNG image.
        """

    @_call(found='has_path', large=True)
    def route(self, place: str, *, namespaces: Names = None) -> Route | None:
        """Give the latest way to a place that succeeded, and what blocks it now.

        Args:
            place: A place's name, such as 'loading dock'.
        """

    @_call()
    def context(self, id: _Id, *, k: int = 3, kinds: Names = None) -> Context:
        """Show what came just before and after an episode, and what it is linked to.

        Args:
            k: The most episodes on each side.
        """

    @_call(here_is_robot=True)
    def reminders(
        self, here: Pose | Geo | None = None, *, doing: str = '', namespaces: Names = None
    ) -> Answer:
        """Tell what is worth knowing at a position, or for a goal.

        Args:
            doing: The goal's subject.
        """

    @_call(writes=True)
    def feedback(self, id: _Id, *, helped: bool) -> None:
        """Say that a hit helped or misled."""

    @_call(writes=True, long_running=True)
    def consolidate(self) -> Consolidation:
        """Run one sleep cycle: find insights and procedures, and merge routine episodes."""

    @_call(reply='procedures', large=True)
    def procedures(
        self, subject: str = '', *, failure: str = '', namespaces: Names = None
    ) -> list[Procedure]:
        """List the steps that have been learnt to fix failures.

        Args:
            subject: Only for this subject, such as 'dock'.
            failure: Only for this failure, in words.
        """

    @_call(reply='procedure', writes=True, own_only=True, enabled_by='allow_approvals')
    def approve(
        self, id: _Id, level: Annotated[str, LEVELS], *, bounds: Mapping[str, str] | None = None
    ) -> Procedure:
        """Set the level of a procedure, as its operator. A node needs `allow_approvals`.

        Args:
            id: The procedure's id.
            bounds: Limits on its use; 'automatic' needs at least one.
        """

    @_call(reply='episode', command=False)
    def get(self, id: _Id) -> Episode:
        """Return an episode."""

    @_call(via='get', command=False)
    def attachment(self, id: _Id, name: str) -> bytes:
        """Return the data of one of an episode's attachments."""

    @_call(via='get', command=False)
    def image(self, id: _Id) -> BgrImage:
        """Return an episode's image as a BGR array."""

    @_call(writes=True, own_only=True, command=False)
    def forget(self, id: _Id) -> None:
        """Delete an episode for good."""

    @_call(long_running=True, command=False)
    def flush(self, timeout: float | None = None) -> None:
        """Return when all that was stored before this call is embedded and on disk."""


class BlockingCalls(Calls):
    """The calls of a client that waits for each result."""
