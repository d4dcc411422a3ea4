"""The calls that a planner can make, each declared once: by a method of `Memory`, listed here.

The node's services, both clients, memctl's commands and the MCP tools are all built from that
method's signature and docstring. A planner imports this module with only NumPy installed.
"""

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
    cast,
    get_args,
    get_origin,
    overload,
)

from memory_node import erasing, images, signals, validation
from memory_node.episode import check_fields, check_position
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose
from memory_node.images import BgrImage
from memory_node.memory import Memory
from memory_node.query import EpisodeId, Names, Timestamp, VectorLike, WavBytes, check_k

_Arguments = ParamSpec('_Arguments')
_Result = TypeVar('_Result')
_Returned = TypeVar('_Returned', covariant=True)


def _check_place(name: str, value: Any) -> Pose | Geo | str:
    if not isinstance(value, str):
        return check_position(name, value)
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
    EpisodeId: ('id', validation.word),
    bool: ('flag', validation.flag),
    int: ('count', lambda name, v: check_k(v) if name == 'k' else validation.integer(name, v)),
    float | None: ('number', validation.number),
    Timestamp: ('time', validation.number),
    Names: ('names', validation.words),
    Mapping[str, str] | None: ('pairs', lambda _, v: check_fields({'attributes': v})['attributes']),
    Pose | Geo | None: ('position', check_position),
    Pose | Geo | str | None: ('place', _check_place),
    BgrImage | bytes | None: ('image', lambda name, value: images.as_file(value)),
    WavBytes: ('audio', _check_audio),
    VectorLike: ('embedding', lambda name, value: validation.unit_vector(value)),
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
    'robots': 'Only what these robots recorded; for an archive',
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
    """A declared call. All but `method` are the options of `_call`.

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
        locates: It may look among the objects, and so need the region model too.
        large: Its result may be large, so the node builds it on a worker thread.
        here_is_robot: Without `here`, the node gives the robot's position.
        long_running: A client waits for the reply for as long as the node is there.
        guard: It deletes, so this checks its arguments before a client sends them, and the node
            refuses a request that sets anything else.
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
    locates: bool = False
    large: bool = False
    here_is_robot: bool = False
    long_running: bool = False
    guard: Callable[[Mapping[str, Any]], object] | None = None
    command: bool = True
    tool: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The name of its method, service, command and tool."""
        return self.method.__name__

    @property
    def description(self) -> str:
        """Its docstring, without the arguments."""
        return re.split(r'\n\n(?:Args|Raises):', inspect.getdoc(self.method) or '')[0]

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
        section = (inspect.getdoc(self.method) or '').partition('\n\nArgs:')[2].split('\n\n')[0]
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
            if argument.type == 'flag' and not (argument.required or self.guard):
                value = bool(value)
            may_be_none = argument.default in (None, '') and not argument.required
            if value is not None or not may_be_none:
                checked[name] = argument.check(name, value)
        if self.guard:
            self.guard(checked)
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
    declared: Callable[Concatenate[Any, _Arguments], _Result], **options: Any
) -> _Method[_Arguments, _Result]:
    call = CALLS[declared.__name__] = Call(declared, **options)

    @wraps(declared)
    def method(self: 'Calls', /, *args: Any, **kwargs: Any) -> Any:
        return self._invoke(call, call.bind(args, kwargs))

    return cast(_Method[_Arguments, _Result], method)


class Calls:
    """The methods of `Memory` that a planner can call, with the options that `Call` describes."""

    remember = _call(Memory.remember, reply='id', writes=True)
    amend = _call(Memory.amend, via='remember', writes=True, own_only=True, command=False)
    recall = _call(
        Memory.recall,
        searches='text',
        tool=(
            *('text', 'near', 'radius', 'since', 'until'),
            *('kinds', 'subject', 'outcome', 'order', 'k'),
        ),
    )
    locate = _call(
        Memory.locate,
        searches='text',
        locates=True,
        here_is_robot=True,
        tool=('text', 'here', 'near', 'radius', 'at', 'k'),
    )
    ask = _call(Memory.ask, locates=True, here_is_robot=True, tool=('question', 'here', 'k'))
    state = _call(Memory.state, tool=('subject', 'at'))
    situation = _call(Memory.situation, large=True, tool=('at',))
    story = _call(Memory.story, large=True, tool=('since', 'until'))
    lesson = _call(Memory.lesson, found='has_failure', tool=('subject',))
    outcomes = _call(Memory.outcomes)
    attempts = _call(Memory.attempts)
    route = _call(Memory.route, found='has_path', large=True)
    context = _call(Memory.context)
    reminders = _call(Memory.reminders, here_is_robot=True)
    feedback = _call(Memory.feedback, writes=True)
    consolidate = _call(Memory.consolidate, writes=True, long_running=True)
    procedures = _call(Memory.procedures, reply='procedures', large=True)
    approve = _call(
        Memory.approve, reply='procedure', writes=True, own_only=True, enabled_by='allow_approvals'
    )
    get = _call(Memory.get, reply='episode', command=False)
    attachment = _call(Memory.attachment, via='get', command=False)
    image = _call(Memory.image, via='get', command=False)
    forget = _call(Memory.forget, writes=True, own_only=True, command=False)
    erase = _call(
        Memory.erase,
        srv='Recall',
        writes=True,
        own_only=True,
        long_running=True,
        guard=erasing.filters_of,
    )
    flush = _call(Memory.flush, long_running=True, command=False)

    def _invoke(self, call: Call, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError


class BlockingCalls(Calls):
    """The calls of a client that waits for each result."""
