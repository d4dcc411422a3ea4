"""Places, times and files as they are typed on a command line."""

import argparse
import re
from datetime import datetime
from pathlib import Path

from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose

_SECONDS_IN = {'s': 1, 'm': 60, 'min': 60, 'h': 3600, 'd': 86_400}
_NUMBERS = re.compile(r'([-+]?[\d.]+(e[-+]?\d+)?|nan|inf)[, ]([-+\d.,e ]|nan|inf)*', re.IGNORECASE)
_AGO = re.compile(r'(\d+(?:\.\d+)?) ?(s|min|m|h|d)(?: ago)?')


def add_place(
    parser: argparse.ArgumentParser, flag: str, meaning: str, *, named: bool = False
) -> None:
    """Add a position, its frame, and `--geo`. If `named`, a place's name will do for it."""
    # argparse would take -3,4 for a flag.
    parser._negative_number_matcher = re.compile(r'-[\d.]')
    form = 'X,Y[,Z]|NAME' if named else 'X,Y[,Z]'
    parser.add_argument(flag, dest='position', metavar=form, help=meaning)
    parser.add_argument('--frame', default='map', help=f'the frame of {flag} (default: map)')
    parser.add_argument('--geo', metavar='LAT,LON[,ALT]', help=f'like {flag}, on the Earth')


def add_namespaces(parser: argparse.ArgumentParser) -> None:
    """Add `--namespace`."""
    parser.add_argument(
        '--namespace', dest='namespaces', action='append', metavar='NS', help='may be repeated'
    )


def add_search_bounds(parser: argparse.ArgumentParser) -> None:
    """Add `-k`, `--deadline` and `--namespace`."""
    parser.add_argument('-k', '--k', type=int, default=10, help='the most hits (default: 10)')
    parser.add_argument('--deadline', type=float, metavar='S', help='skip a model that is slower')
    add_namespaces(parser)


def place(args: argparse.Namespace) -> Pose | Geo | None:
    """Return the one position, in a frame or on the Earth, that `add_place` took."""
    if args.position is not None and args.geo is not None:
        raise InvalidInputError('give a position or --geo, not both')
    return pose(args) or geo(args)


def place_or_name(args: argparse.Namespace) -> Pose | Geo | str | None:
    """Return `place`, or the name that was typed instead of numbers."""
    is_name = args.position and args.geo is None and not _NUMBERS.fullmatch(args.position)
    return str(args.position) if is_name else place(args)


def pose(args: argparse.Namespace) -> Pose | None:
    """Return the position that `add_place` took."""
    if args.position is None:
        return None
    x, y, z = _triple(args.position, 'a position is X,Y or X,Y,Z')
    return Pose(x, y, z or 0.0, frame=args.frame)


def geo(args: argparse.Namespace) -> Geo | None:
    """Return the place on the Earth that `add_place` took."""
    return None if args.geo is None else Geo(*_triple(args.geo, '--geo is LAT,LON or LAT,LON,ALT'))


def moment(text: str | None, now: float) -> float | None:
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


def _triple(text: str, form: str) -> tuple[float, float, float | None]:
    try:
        first, second, *rest = map(float, text.replace(',', ' ').split())
        if len(rest) <= 1:
            return first, second, rest[0] if rest else None
    except ValueError:
        pass
    raise InvalidInputError(f'{form}, not {text!r}')
