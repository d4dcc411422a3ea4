"""What a ULog says in words: logged lines, events, and the dumps of a crashed autopilot."""

import io
import re
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

_ERROR, _FATAL = 40, 50
_LEVELS = {  # As rcl_interfaces/Log has them
    'EMERGENCY': _ERROR,
    'ALERT': _ERROR,
    'CRITICAL': _ERROR,
    'ERROR': _ERROR,
    'WARNING': 30,
    'DEBUG': 10,
}
_INFO = 20
_AUTOPILOT = 'px4'
_SAME_MOMENT = 20_000  # In microseconds
_COLOUR = re.compile(r'\x1b\[[\d;]*[a-zA-Z]')
_MODULE = re.compile(r'\[(\w+)\] *(.*)', re.DOTALL)
_HARD_FAULT = re.compile(r'Type: *(.*)')
_FILE_NAME = re.compile(r'log/(\d{4})-(\d\d)-(\d\d)/(\d\d)_(\d\d)_(\d\d)')


class Line(NamedTuple):
    """`time` is in microseconds of the autopilot's clock."""

    time: int
    level: int
    module: str
    text: str


def lines(log: Any) -> list[Line]:
    """Return all that a pyulog `ULog` says, each thing once."""
    found, repeated = [], []
    for message in chain(log.logged_messages, *log.logged_messages_tagged.values()):
        text = _COLOUR.sub('', message.message).strip()
        module, text = parts.groups() if (parts := _MODULE.match(text)) else (_AUTOPILOT, text)
        level = _LEVELS.get(message.log_level_str(), _INFO)
        found.append(Line(int(message.timestamp) % 2**63, level, module, text))
        if message.message.endswith('\t'):  # So PX4 marks a line that is also sent as an event.
            repeated.append(len(found) - 1)
    for event in _events(log):
        twin = min(repeated, key=lambda at: abs(found[at].time - event.time), default=None)
        if twin is not None and abs(found[twin].time - event.time) <= _SAME_MOMENT:
            found[twin] = found[twin]._replace(level=max(found[twin].level, event.level))
        else:
            found.append(event)
    for dump in log.msg_info_multiple_dict.get('hardfault_plain', ())[:1]:
        where = _HARD_FAULT.search(''.join(map(str, dump)))
        text = 'the autopilot crashed' + (f': {where[1].strip()}' if where else '')
        found.append(Line(int(log.last_timestamp) % 2**63, _FATAL, _AUTOPILOT, text))
    return found


def _events(log: Any) -> Iterator[Line]:
    """Yield the events, if the log carries their texts."""
    events = []
    if 'metadata_events' in log.msg_info_multiple_dict:
        with suppress(Exception), redirect_stdout(io.StringIO()):  # The lines serve without them.
            from pyulog.px4_events import PX4Events  # type: ignore[import-untyped]

            parser = PX4Events()
            parser.set_default_json_definitions_cb(lambda _: None)  # Else it would download some.
            events = parser.get_logged_events(log)
    for time, level, text in events:
        if not text.startswith('[Unknown event'):
            yield Line(int(time) % 2**63, _LEVELS.get(level, _INFO), _AUTOPILOT, text.strip())


def clock_offset(said: list[Line]) -> int | None:
    """Return the autopilot's UTC at boot, from the name that its logger gave the file."""
    for line in said:
        if line.module == 'logger' and (found := _FILE_NAME.search(line.text)):
            with suppress(ValueError):
                named = datetime.strptime(' '.join(found.groups()) + 'Z', '%Y %m %d %H %M %S%z')
                return int(named.timestamp()) * 10**6 - line.time
    return None
