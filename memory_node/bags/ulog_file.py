"""PX4's flight logs, through pyulog, as the topics that PX4's bridge would have published."""

import heapq
import io
import json
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.bags import ulog_text
from memory_node.bags.contents import BagFile, BagTopic, Block, FileContents, Qos, RawMessage, Warn
from memory_node.errors import InvalidInputError, UnavailableError

MAGIC = b'ULog\x01\x12\x35'
ENCODING = 'ulog'  # A topic's definition is a NumPy record type, as JSON.

_PREFIX = '/fmu/out/'
_LOG = BagTopic(f'{_PREFIX}log_message', 'rcl_interfaces/msg/Log', ENCODING, '', Qos())
_GPS = ('vehicle_gps_position', 'sensor_gps')
_TYPES = {
    'battery_status': 'BatteryStatus',
    'failsafe_flags': 'FailsafeFlags',
    'gimbal_device_attitude_status': 'GimbalDeviceAttitudeStatus',
    'sensor_combined': 'SensorCombined',
    'sensor_gps': 'SensorGps',
    'vehicle_attitude': 'VehicleAttitude',
    'vehicle_global_position': 'VehicleGlobalPosition',
    'vehicle_gps_position': 'SensorGps',
    'vehicle_land_detected': 'VehicleLandDetected',
    'vehicle_local_position': 'VehicleLocalPosition',
    'vehicle_status': 'VehicleStatus',
    'vehicle_status_flags': 'VehicleStatusFlags',
}
_RENAMED = {'vehicle_status_flags': 'status_flags'}  # Rules for vehicle_status* must not match it.
_FIELD = re.compile(r'([a-z]\w*)(\[\d+\])?')

# In microseconds
_MAX_GAP = 600_000_000
_MAX_DISORDER = 1_000_000
_PLAUSIBLE_UTC = (1_420_070_400_000_000, 4_102_444_800_000_000)  # From 2015 to 2100

_FIXES_FOR_DATE = 9

_Records = NDArray[np.void]


class UlogFile(BagFile):
    """Holds the topics that perception reads in memory, on a timeline of UTC.

    Raises:
        UnavailableError: pyulog is not installed.
        InvalidInputError: It cannot be parsed.
    """

    def __init__(self, path: Path, warn: Warn) -> None:
        log = _parse(path, warn)
        datasets = {name: (kind, _records(one)) for name, kind, one in _datasets(log)}
        lines = ulog_text.lines(log)
        times = [records['timestamp'] for _, records in datasets.values()]
        start, end = _span(np.concatenate(times or [np.array([line.time for line in lines])]))
        self._topics: dict[BagTopic, _Records] = {}
        for name, (kind, records) in datasets.items():
            layout = json.dumps(records.dtype.descr)
            topic = BagTopic(_PREFIX + name, f'px4_msgs/msg/{kind}', ENCODING, layout, Qos())
            self._topics[topic] = _in_order(records, start, end)
        self._lines = sorted(line._replace(time=min(max(line.time, start), end)) for line in lines)
        self._offset = _utc_offset(log, self._topics, lines, start, warn)
        counts = {topic: len(records) for topic, records in self._topics.items()}
        self.contents = FileContents(blocks=[Block(self._ns(start), self._ns(end), 0, 0)])
        for number, (topic, count) in enumerate((counts | {_LOG: len(lines)}).items()):
            if count:
                self.contents.topics[number], self.contents.counts[number] = topic, count

    def messages(self, path: Path) -> Iterator[RawMessage]:
        streams = [self._rows(topic, records) for topic, records in self._topics.items()]
        return heapq.merge(self._logged(), *streams, key=attrgetter('log_time_ns'))

    def _rows(self, topic: BagTopic, records: _Records) -> Iterator[RawMessage]:
        for time, row in zip(records['timestamp'].tolist(), records, strict=True):
            yield RawMessage(topic, self._ns(time), row.tobytes())

    def _logged(self) -> Iterator[RawMessage]:
        for line in self._lines:
            data = json.dumps([line.level, line.module, line.text]).encode()
            yield RawMessage(_LOG, self._ns(line.time), data)

    def _ns(self, time: int) -> int:
        return (time + self._offset) * 1000


def decode(raw: RawMessage) -> Any:
    """Return one of a `UlogFile`'s messages, to be read by attribute."""
    if raw.topic == _LOG:
        level, name, text = json.loads(raw.data)
        sec, nanosec = divmod(raw.log_time_ns, 10**9)
        stamp = SimpleNamespace(sec=sec, nanosec=nanosec)
        return SimpleNamespace(
            stamp=stamp, level=level, name=name, msg=text, file='', function='', line=0
        )
    layout = _layout(raw.topic.definition)
    values = np.frombuffer(raw.data, layout)[0].item()
    return SimpleNamespace(**dict(zip(layout.names or (), values, strict=True)))


@lru_cache(maxsize=64)
def _layout(definition: str) -> np.dtype[np.void]:
    fields = [(name, kind, *map(tuple, shape)) for name, kind, *shape in json.loads(definition)]
    return np.dtype(fields)


class _File(io.BufferedReader):
    """Notices a last message that is incomplete, which pyulog passes over in silence."""

    is_cut_short = False

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if data:
            self.is_cut_short = len(data) < (size or 0)
        return data


def _parse(path: Path, warn: Warn) -> Any:
    try:
        from pyulog import ULog  # type: ignore[import-untyped]
    except ImportError as error:
        raise UnavailableError(
            'reading a PX4 log needs pyulog, of the extra "ulog": pip install pyulog'
        ) from error
    try:
        with _File(io.FileIO(path)) as file, redirect_stdout(io.StringIO()):  # It prints faults.
            log = ULog(file, [*_TYPES, 'event'])
    except Exception as error:  # It raises whatever the bad bytes lead it to.
        raise InvalidInputError(f'the ULog is damaged or cut short: {error}') from error
    if log.file_corruption:
        warn('the log is damaged; some of its messages are lost')
    elif file.is_cut_short:
        warn('the log is cut short; reading all that is there')
    if not log.data_list and not log.logged_messages:
        raise InvalidInputError('the ULog has no flight data; it may be cut short')
    return log


def _datasets(log: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield the topic, type and data of each battery, the best GPS, and the first of others."""
    usable = [one for one in log.data_list if one.name in _TYPES and 'timestamp' in one.data]
    receivers = [one for one in usable if one.name in _GPS and 'fix_type' in one.data]
    if receivers:
        best = max(receivers, key=lambda one: np.count_nonzero(one.data['fix_type'] >= 3))
        yield _GPS[0], _TYPES[best.name], best
    seen = set(_GPS)
    for one in sorted(usable, key=attrgetter('name', 'multi_id')):
        if one.name not in seen:
            seen.add(one.name)
            yield _RENAMED.get(one.name, one.name), _TYPES[one.name], one
        elif one.name == 'battery_status':
            yield f'{one.name}_{one.multi_id}', _TYPES[one.name], one


def _records(dataset: Any) -> _Records:
    """Join pyulog's columns, in which `q[0]` to `q[3]` are apart, into one record a message."""
    columns: dict[str, list[NDArray[Any]]] = {}
    for field in dataset.field_data:
        if found := _FIELD.fullmatch(field.field_name):
            values = dataset.data[field.field_name]
            columns.setdefault(found[1], []).append(
                values != 0 if field.type_str == 'bool' else values
            )
    arrays = {name: np.stack(v, axis=1) if len(v) > 1 else v[0] for name, v in columns.items()}
    arrays['timestamp'] = arrays['timestamp'].astype(np.int64)
    layout = [(name, values.dtype, values.shape[1:]) for name, values in arrays.items()]
    records = np.empty(len(arrays['timestamp']), layout)
    for name, values in arrays.items():
        records[name] = values
    return records


def _span(times: NDArray[np.int64]) -> tuple[int, int]:
    """Return the start and end of the stretch with most messages. Others are stale or damaged."""
    times = np.sort(times[times > 0])
    stretch = max(np.split(times, np.flatnonzero(np.diff(times) > _MAX_GAP) + 1), key=len)
    if not len(stretch):
        raise InvalidInputError('no message of the ULog has a time')
    return int(stretch[0]), int(stretch[-1])


def _in_order(records: _Records, start: int, end: int) -> _Records:
    """Drop the messages whose time is damaged. A topic's first may be old, and still holds."""
    times = records['timestamp']
    if 0 < times[0] < start:
        times[0] = start
    records = records[(start <= times) & (times <= end)]
    times = records['timestamp']
    before, own, after = times[:-2], times[1:-1], times[2:]
    keep = np.ones(len(times), bool)
    keep[1:-1] = (after < before) | (
        (before - _MAX_DISORDER <= own) & (own <= after + _MAX_DISORDER)
    )
    return records[keep][np.argsort(times[keep], kind='stable')]


def _utc_offset(
    log: Any, topics: dict[BagTopic, _Records], lines: list[ulog_text.Line], start: int, warn: Warn
) -> int:
    """Return what turns the autopilot's time since boot into UTC."""
    earliest, latest = _PLAUSIBLE_UTC
    for records in topics.values():
        if {'time_utc_usec', 'fix_type'} <= set(records.dtype.names or ()):
            utc = records['time_utc_usec'].astype(np.int64)
            timed = (records['fix_type'] >= 2) & (earliest < utc) & (utc < latest)
            # The first few, so that a copy that is cut short gets the same times.
            offsets = np.sort((utc - records['timestamp'])[timed][:_FIXES_FOR_DATE])
            if len(offsets):
                return int(offsets[len(offsets) // 2])
    boot = log.msg_info_dict.get('boot_time_utc_us')
    for offset in (0, boot, ulog_text.clock_offset(lines)):  # A simulator may count from 1970.
        if isinstance(offset, int) and earliest < start + offset < latest:
            warn(
                "the log has no GPS time, so its true date is unknown; going by the autopilot's "
                'own clock, which may be wrong'
            )
            return offset
    warn('the log has no GPS time, so its date is unknown; times count from 1 January 1970')
    return 0
