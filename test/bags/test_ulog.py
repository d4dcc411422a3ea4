import json
import random
import struct
import sys
from datetime import datetime, timezone

import pytest

from memory_node import Config, Memory
from memory_node.bags.ingest import ingest
from memory_node.bags.reader import Bag
from memory_node.cli.main import main
from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.errors import InvalidInputError, UnavailableError

pytest.importorskip('pyulog')

CONFIG = Config(text_model='none', image_model='none')
BOOT = 1_700_000_000
CODES = {'uint64_t': 'Q', 'int32_t': 'i', 'uint8_t': 'B', 'bool': '?', 'float': 'f', 'double': 'd'}


class Log:
    """Writes a ULog. A field's type follows from its name and its first value."""

    def __init__(self):
        self.formats, self.ids, self.data = {}, {}, b''

    def add(self, name, t, instance=0, **fields):
        fields = {'timestamp': round(t * 1e6), **fields}
        types = self.formats.setdefault(name, {k: self.type_of(k, v) for k, v in fields.items()})
        if (name, instance) not in self.ids:
            number = self.ids[name, instance] = len(self.ids)
            self.data += self.record('A', struct.pack('<BH', instance, number) + name.encode())
        layout = '<H' + ''.join(CODES[kind] for kind in types.values())
        self.data += self.record(
            'D', struct.pack(layout, self.ids[name, instance], *fields.values())
        )

    def say(self, t, level, text):
        self.data += self.record('L', struct.pack('<cQ', level, round(t * 1e6)) + text.encode())

    def write(self, path):
        head = b'ULog\x01\x12\x35\x01' + bytes(8)
        for name, types in self.formats.items():
            fields = ''.join(f'{kind} {field};' for field, kind in types.items())
            head += self.record('F', f'{name}:{fields}'.encode())
        path.write_bytes(head + self.data)
        return path

    @staticmethod
    def type_of(name, value):
        usual = {bool: 'bool', int: 'int32_t', float: 'double'}[type(value)]
        return 'uint64_t' if name.startswith('time') else usual

    @staticmethod
    def record(kind, body):
        return struct.pack('<HB', len(body), ord(kind)) + body


def flight_log(*, old=False, gps=True, rc_lost_at=99):
    """From 10 s to 40 s after the boot, in the air from 15 s to 35 s."""
    log = Log()
    for t in range(10, 41):
        lost = t >= rc_lost_at
        status = {'arming_state': 1 + (t < 37), 'nav_state': 6 if lost else 2, 'failsafe': lost}
        if old:
            log.add('vehicle_status', t, **status, rc_signal_lost=lost, data_link_lost=True)
            where = {'lat': 470_000_000, 'lon': 80_000_000}
        else:
            log.add('vehicle_status', t, **status)
            log.add('failsafe_flags', t, manual_control_signal_lost=lost)
            where = {'latitude_deg': 47.0, 'longitude_deg': 8.0, 'altitude_ellipsoid_m': 400.0}
        if not old or t in (10, 15, 35):
            log.add('vehicle_land_detected', t, landed=not 15 <= t < 35)
        if gps:
            log.add('vehicle_gps_position', t, 0, time_utc_usec=0, fix_type=0, **where)
            utc = (BOOT + t) * 10**6
            log.add('vehicle_gps_position', t, 1, time_utc_usec=utc, fix_type=3, **where)
    return log


def read(path, store):
    report = ingest(path, store, CONFIG)
    with Memory.open(store, CONFIG) as memory:
        hits = memory.recall(order='earliest', k=1000, reinforce=False).hits
    episodes = [hit.episode for hit in hits]
    return report, episodes, [one for one in episodes if one.kind == 'action']


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'flight.ulg'


def test_the_public_log_gives_its_flight_once(shared_data, store):
    public = shared_data / 'flights' / 'sample_log_small.ulg'
    report, episodes, [flight] = read(public, store)
    when = datetime.fromtimestamp(flight.stamp, timezone.utc)
    assert (f'{when:%F %T}', flight.outcome) == ('2021-04-21 06:31:00', 'succeeded')
    assert (flight.geo.latitude, flight.geo.longitude) == pytest.approx((63.417, 10.408), abs=5e-4)
    assert float(flight.attributes['duration']) == pytest.approx(1.15, abs=0.01)
    assert max(one.importance for one in episodes) < INCIDENT_IMPORTANCE
    assert report.warnings == []
    report, again, _ = read(public, store)
    assert (report.used, len(again)) == (0, len(episodes))


@pytest.mark.parametrize(('old', 'mode'), [(False, 'position slow'), (True, 'RC recovery')])
def test_old_and_new_logs_give_the_date_the_place_and_the_cause(path, store, old, mode):
    _, episodes, [flight] = read(flight_log(old=old, rc_lost_at=20).write(path), store)
    assert flight.text == 'flight failed after 20.0 s: failsafe (RC signal lost)'
    assert (flight.stamp, flight.geo.latitude) == pytest.approx((BOOT + 15, 47), abs=1e-3)
    assert [one.state for one in episodes if one.subject == 'flight mode'] == ['position', mode]


def test_without_gps_the_date_is_unknown(path, store):
    report, _, [flight] = read(flight_log(gps=False).write(path), store)
    assert flight.text == 'flight succeeded after 20.0 s. Its date is unknown'
    assert (flight.stamp, flight.geo) == (15, None)
    assert 'date is unknown' in report.warnings[0]


def test_without_gps_the_autopilots_clock_is_used_with_a_warning(path, store):
    log = flight_log(gps=False)
    log.say(10, b'6', '[logger] Opened full log file: /fs/microsd/log/2023-11-14/22_13_30.ulg')
    report, _, [flight] = read(log.write(path), store)
    assert flight.stamp == BOOT + 15
    assert 'may be wrong' in report.warnings[0]


def test_errors_are_stored_and_each_battery_is_read(path, store):
    log = flight_log()
    log.say(20, b'3', '[sensors] \x1b[31mAccel #0 fail: TIMEOUT!\x1b[0m\t')
    log.say(21, b'6', '[commander] Takeoff detected')
    for instance in (0, 1):
        log.add('battery_status', 20, instance, remaining=0.9, voltage_v=16.0, connected=True)
    report, episodes, _ = read(log.write(path), store)
    errors = [(one.text, one.stamp) for one in episodes if 'log_error' in one.labels]
    assert errors == [('Error from sensors: Accel #0 fail: TIMEOUT!', BOOT + 20)]
    assert report.topics['/fmu/out/battery_status_1'].read == 1


def test_a_log_cut_in_the_air_has_no_outcome_until_all_of_it_is_read(path, store):
    whole = flight_log().write(path).read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3])
    report, _, [flight] = read(path, store)
    assert (flight.outcome, 'cut short' in report.warnings[0]) == ('', True)
    path.write_bytes(whole)
    assert [one.text for one in read(path, store)[2]] == ['flight succeeded after 20.0 s']


@pytest.mark.parametrize('t', [0, 25.5, 1e7, 1e13])
def test_a_message_with_a_damaged_time_is_left_out(path, store, t):
    log = flight_log()
    log.add('vehicle_land_detected', t, landed=False)
    log.add('vehicle_land_detected', 41, landed=True)
    bag = Bag(log.write(path))
    assert (bag.end_ns - bag.start_ns) / 1e9 == 31
    assert bag.counts['/fmu/out/vehicle_land_detected'] == 32


def test_a_damaged_log_is_read_or_refused_and_prints_nothing(path, capsys):
    whole, chance, read_some = flight_log().write(path).read_bytes(), random.Random(1), 0
    for _ in range(200):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(7, len(whole))])])
        for _ in range(5):
            data[chance.randrange(7, len(data) + 1) - 1] = chance.randrange(256)
        path.write_bytes(data)
        try:
            times = [raw.log_time_ns for raw in Bag(path).messages()]
        except InvalidInputError:
            continue
        assert times == sorted(times)
        read_some += bool(times)
    assert read_some > 100
    assert capsys.readouterr().out == ''


def test_without_pyulog_the_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, 'pyulog', None)
    with pytest.raises(UnavailableError, match='pip install pyulog'):
        Bag(flight_log().write(path))


def test_memctl_ingests_a_log_but_does_not_replay_it(path, store, capsys):
    flight_log().write(path)
    settings = ['--set', 'text_model=none', '--set', 'image_model=none']
    assert main(['ingest', str(path), '--store', str(store), '--json', *settings]) == 0
    assert (
        json.loads(capsys.readouterr().out)['topics']['/fmu/out/vehicle_status']['messages'] == 31
    )
    assert main(['replay', str(path)]) != 0
    assert 'cannot be replayed' in capsys.readouterr().err
