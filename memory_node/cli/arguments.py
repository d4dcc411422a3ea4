"""A memctl command, and how each type of argument is typed on its command line."""

import argparse
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from memory_node.calls import CallArgument
from memory_node.cli.output import CommandResult
from memory_node.config import Config
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose

_Run = Callable[[argparse.Namespace, Config], CommandResult | None]
_AddArguments = Callable[[argparse.ArgumentParser], None]

_SECONDS_IN = {'s': 1, 'm': 60, 'min': 60, 'h': 3600, 'd': 86_400}
_NUMBERS = re.compile(r'([-+]?[\d.]+(e[-+]?\d+)?|nan|inf)[, ]([-+\d.,e ]|nan|inf)*', re.IGNORECASE)
_AGO = re.compile(r'(\d+(?:\.\d+)?) ?(s|min|m|h|d)(?: ago)?')
_PLACES = {'position': 'X,Y[,Z]', 'place': 'X,Y[,Z]|NAME'}
# The options of `add_argument` for each type of argument
_OPTIONS: dict[str, dict[str, Any]] = {
    'text': {},
    'id': {'metavar': 'ID'},
    'flag': {'action': argparse.BooleanOptionalAction},
    'count': {'type': int},
    'number': {'type': float},
    'time': {'metavar': 'TIME'},
    'names': {'action': 'append', 'metavar': 'NAME'},
    'pairs': {'action': 'append', 'metavar': 'NAME=VALUE'},
    'image': {'metavar': 'FILE'},
    'audio': {'metavar': 'FILE'},
}
_HINTS = {
    'count': ' (default: %(default)s)',
    'time': ': seconds, an ISO time, or a time ago such as 15m',
    'names': '; may be repeated',
    'pairs': '; may be repeated',
}


class Command(NamedTuple):
    """A subcommand. `run` returns None if it has used standard output itself."""

    name: str
    summary: str
    add_arguments: _AddArguments
    run: _Run


def command(add_arguments: _AddArguments = lambda parser: None) -> Callable[[_Run], Command]:
    """Make a command of a function, with its name and the first line of its docstring."""
    return lambda run: Command(
        run.__name__.strip('_'), (run.__doc__ or '').partition('\n')[0], add_arguments, run
    )


def add(parser: argparse.ArgumentParser, arguments: Sequence[CallArgument]) -> None:
    """Add a call's arguments. Positional text stays positional, and all others become flags."""
    places = [argument for argument in arguments if argument.type in _PLACES]
    for argument in arguments:
        name = argument.name
        text = argument.help[:1].lower() + argument.help[1:].replace('%', '%%')
        if argument in places:
            geo_flag = '--geo' if len(places) == 1 else f'--{name}-geo'
            add_place(parser, name, text, _PLACES[argument.type], geo_flag)
            continue
        options: dict[str, Any] = _OPTIONS[argument.type] | {
            'help': text + _HINTS.get(argument.type, ''),
            'choices': argument.choices or None,
        }
        if argument.positional and argument.type in ('text', 'id'):
            words = '+' if argument.required else '*'
            parser.add_argument(name, nargs=words if _is_words(argument) else None, **options)
        else:
            # A flag that is repeated gives one item each time: --kind for `kinds`.
            flag = name.removesuffix('s') if options.get('action') == 'append' else name
            flags = [f'-{flag}'] * (len(flag) == 1) + [f'--{flag.replace("_", "-")}']
            parser.add_argument(
                *flags, dest=name, default=argument.default, required=argument.required, **options
            )


def read(args: argparse.Namespace, arguments: Sequence[CallArgument], now: float) -> dict[str, Any]:
    """Return the values of the arguments that `add` added, as the call takes them."""
    values = {}
    for argument in arguments:
        value = getattr(args, argument.name)
        if argument.type in _PLACES:
            value = _place(args, argument.name, may_be_named=argument.type == 'place')
        elif argument.type == 'time':
            value = parse_time(value, now)
        elif argument.type in ('image', 'audio'):
            value = file_bytes(value)
        elif argument.type == 'pairs':
            value = dict(_pair(argument.name, pair) for pair in value or ())
        elif _is_words(argument):
            value = ' '.join(value)
        values[argument.name] = value
    return values


def add_place(
    parser: argparse.ArgumentParser,
    name: str,
    help: str,
    form: str = _PLACES['position'],
    geo_flag: str = '--geo',
) -> None:
    """Add a position, `--frame`, and a flag for a position on the Earth."""
    # argparse would take -3,4 for a flag.
    parser._negative_number_matcher = re.compile(r'-[\d.]')  # noqa: SLF001
    parser.add_argument(f'--{name}', metavar=form, help=help)
    if parser.get_default('frame') is None:
        parser.add_argument('--frame', default='map', help='the frame of X,Y,Z (default: map)')
    parser.add_argument(
        geo_flag, dest=f'{name}_geo', metavar='LAT,LON[,ALT]', help=f'like --{name}, on the Earth'
    )


def parse_pose(text: str | None, frame: str) -> Pose | None:
    """Read X,Y or X,Y,Z."""
    if text is None:
        return None
    x, y, z = _triple(text, 'a position is X,Y or X,Y,Z')
    return Pose(x, y, z or 0.0, frame=frame)


def parse_geo(text: str | None) -> Geo | None:
    """Read LAT,LON or LAT,LON,ALT."""
    return None if text is None else Geo(*_triple(text, '--geo is LAT,LON or LAT,LON,ALT'))


def parse_time(text: str | None, now: float) -> float | None:
    """Read seconds since 1970, an ISO date and time, or a time ago such as 15m."""
    if text is None:
        return None
    if ago := _AGO.fullmatch(text.strip()):
        return now - float(ago[1]) * _SECONDS_IN[ago[2]]
    try:
        return float(text)
    except ValueError:
        pass
    try:
        return datetime.fromisoformat(text.strip().replace('Z', '+00:00')).timestamp()
    except ValueError:
        raise InvalidInputError(
            f'{text!r} is not a time; give seconds, 2026-05-01T14:30, or a time ago such as 15m'
        ) from None


def file_bytes(path: str | None) -> bytes | None:
    """Read a file that was named."""
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise InvalidInputError(f'cannot read {path}: {error.strerror}') from None


def _is_words(argument: CallArgument) -> bool:
    """Tell whether it is a text that may be typed as several words, without quotes."""
    return argument.positional and argument.type == 'text' and not argument.choices


def _place(args: argparse.Namespace, name: str, *, may_be_named: bool) -> Pose | Geo | str | None:
    text, geo = getattr(args, name), getattr(args, f'{name}_geo')
    if text is not None and geo is not None:
        raise InvalidInputError('give a position or --geo, not both')
    if may_be_named and text and not _NUMBERS.fullmatch(text):
        return str(text)
    return parse_pose(text, args.frame) or parse_geo(geo)


def _pair(name: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition('=')
    if not equals:
        raise InvalidInputError(f'a {name.removesuffix("s")} is NAME=VALUE, not {text!r}')
    return key, value


def _triple(text: str, form: str) -> tuple[float, float, float | None]:
    try:
        first, second, *rest = map(float, text.replace(',', ' ').split())
        if len(rest) <= 1:
            return first, second, rest[0] if rest else None
    except ValueError:
        pass
    raise InvalidInputError(f'{form}, not {text!r}')
