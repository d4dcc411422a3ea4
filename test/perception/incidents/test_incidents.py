import uuid
from types import SimpleNamespace as Fields

import numpy as np
import pytest
from robot import START, Robot

from memory_node import Pose, signals
from memory_node.perception.incidents.sense import Incidents
from memory_node.simulation.messages import header, image, make, odometry

AUDIO = 'audio_common_msgs/msg/Audio'


def vector(x=0.0, y=0.0, z=0.0):
    return make('geometry_msgs/Vector3', x, y, z)


def imu(stamp):
    level, unknown = make('geometry_msgs/Quaternion', 0.0, 0.0, 0.0, 1.0), np.zeros(9)
    fields = level, unknown, vector(), unknown, vector(z=9.81), unknown
    return make('sensor_msgs/Imu', header(stamp, 'imu'), *fields)


def drive(robot, start, end, stamped=True):
    for tick in range(round(start * 100), round(end * 100)):
        time = START + tick / 100
        robot.send('/imu', imu(time * stamped), time)
        if tick % 10 == 0:
            robot.send('/odom', odometry(time, Pose(0, 0, frame='odom'), speed=0.5), time)
            robot.send('/cmd_vel', make('geometry_msgs/Twist', vector(0.5), vector()), time)
            robot.send(
                '/camera', image(time, np.full((24, 32, 3), tick // 10 % 250, np.uint8)), time
            )


def happen(robot, at, **fields):
    context = robot.perception.sense(Incidents).context
    return context.emit('/test', START + at, **{'kind': 'event', 'text': 'Crash'} | fields)


def series(robot, id):
    return {one.name: one for one in signals.read_window(robot.memory.attachment(id, 'window'))}


def span(one):
    return one.times.min(), one.times.max()


def frames(robot, id):
    names = [name for name in robot.memory.get(id).attachments if name.startswith('frame /camera')]
    return sorted(float(name.split()[-1][:-1]) for name in names)


@pytest.mark.parametrize('stamped', [True, False])
def test_an_incident_is_stored_with_what_came_before_and_later_with_the_rest(robot, stamped):
    drive(robot, 0, 10.01, stamped)
    crash = happen(robot, 10, importance=0.9)
    drive(robot, 10.01, 10.2, stamped)
    assert span(series(robot, crash.id)['acceleration']) == pytest.approx((-3, 0), abs=0.02)
    assert len(frames(robot, crash.id)) >= 5
    assert robot.memory.image(crash.id).mean() == pytest.approx(100, abs=0.5)
    drive(robot, 10.2, 13, stamped)
    window = series(robot, crash.id)
    assert span(window['acceleration']) == pytest.approx((-3, 2), abs=0.02)
    assert len(window['acceleration'].times) >= 499
    assert set(window['speed'].values) == set(window['commanded_speed'].values) == {0.5}
    times = frames(robot, crash.id)
    assert -3 <= times[0] <= -2.5 and 1.5 <= times[-1] <= 2 and len(times) <= 12


def test_a_failed_goal_is_an_incident_once_and_at_its_end(open_memory):
    robot = Robot(open_memory(incident_before=1, incident_after=5))
    drive(robot, 0, 8)
    goal = {'kind': 'action', 'goal_id': uuid.uuid4(), 'outcome': 'failed', 'last_seen': START + 8}
    first, second = happen(robot, 0, **goal), happen(robot, 0, **goal)
    assert 'attachments' not in second.fields
    drive(robot, 8, 9)
    robot.perception.finish()
    assert span(series(robot, first.id)['acceleration']) == pytest.approx((-1, 1), abs=0.02)
    assert robot.memory.image(first.id).mean() == pytest.approx(79, abs=0.5)


def test_a_failed_goal_that_is_read_again_keeps_its_attachments(robot):
    goal = {'goal_id': 'a1b2c3d4-0000-4000-8000-000000000000', 'outcome': 'failed'}
    attached = []
    for reading in (robot, Robot(robot.memory)):
        drive(reading, 0, 2)
        attached.append('attachments' in happen(reading, 2, **goal).fields)
        reading.perception.finish()
    assert attached == [True, False]


def test_a_mild_vibration_gets_only_a_window_and_a_mild_event_nothing(robot):
    drive(robot, 0, 2)
    mild, other = happen(robot, 2, labels=['vibration']), happen(robot, 2, text='Door')
    robot.perception.finish()
    assert list(robot.memory.get(mild.id).attachments) == ['window']
    assert signals.has_motion(robot.memory.attachment(mild.id, 'window'))
    assert not robot.memory.get(other.id).attachments


def test_a_storm_loses_no_incident_and_attaches_to_few(robot):
    drive(robot, 0, 4)
    for n in range(100):
        happen(robot, 4, text=f'Fault {n}', importance=1.0)
    stored = [episode for episode in robot.episodes() if episode.source == '/test']
    assert len(stored) == 100
    assert sum('window' in episode.attachments for episode in stored) == 8
    assert sum('image' in episode.attachments for episode in stored) == 28


def test_the_same_input_again_stores_nothing(memory):
    runs = []
    for robot in (Robot(memory), Robot(memory)):
        drive(robot, 0, 2)
        crash = happen(robot, 2, importance=0.9)
        drive(robot, 2, 5)
        runs.append(robot.episodes())
    assert runs[0] == runs[1] and not crash.id


def test_the_window_has_the_nearest_range_and_the_charge_without_nan(robot):
    robot.perception.choose({'/scan': 'sensor_msgs/msg/LaserScan'})
    ranges = np.array([np.nan, 0, np.inf, 2.5, 4], np.float32)
    scan = make(
        'sensor_msgs/LaserScan', header(START), -1.0, 1.0, 0.5, 0.0, 0.1, 0.0, 9.0, ranges, ranges
    )
    nan, none = float('nan'), np.zeros(0, np.float32)
    levels = nan, nan, nan, nan, nan, nan, 80.0
    battery = make(
        'sensor_msgs/BatteryState', header(START), *levels, 2, 0, 0, True, none, none, '', ''
    )
    robot.send('/scan', scan, START)
    robot.send('/battery', battery, START)
    crash = happen(robot, 0, importance=0.9)
    robot.perception.finish()
    values = {name: one.values.tolist() for name, one in series(robot, crash.id).items()}
    assert values == {'nearest_range': [2.5], 'battery': [0.8]}


def play(robot, samples, rate=16000, kind='<i2', stamped=False):
    for at in range(0, len(samples), rate // 10):
        chunk = samples[at : at + rate // 10] * (1 if 'f' in kind else 32767)
        message = Fields(__msgtype__=AUDIO + 'Data', data=chunk.astype(kind).tobytes())
        if stamped:
            stamp = header(START + at / rate)
            message = Fields(__msgtype__=AUDIO + 'DataStamped', header=stamp, audio=message)
        robot.send('/audio/audio', message, START + at / rate + 0.1)


def describe(robot, **fields):
    usual = {'channels': 1, 'sample_rate': 16000, 'sample_format': 'S16LE', 'coding_format': 'wave'}
    robot.send('/audio/audio_info', Fields(__msgtype__=AUDIO + 'Info', **usual | fields), START)


def room(seconds, beeps=(), rate=16000):
    samples = np.random.default_rng(0).normal(0, 0.01, seconds * rate)
    for start in beeps:
        samples[start * rate :][: rate // 4] += 0.5 * np.sin(np.arange(rate // 4))
    return samples


@pytest.mark.parametrize(('name', 'kind'), [('', '<i2'), ('F32LE', '<f4'), ('S16BE', '>i2')])
def test_a_sound_that_stands_out_is_an_event_with_its_clip(robot, name, kind):
    rate = 48000 if name else 16000
    samples = room(8, [4], rate)
    if name:
        describe(robot, sample_rate=rate, sample_format=name, channels=2)
        samples = np.column_stack([samples, samples])
    play(robot, samples, rate, kind, stamped=bool(name))
    (event,) = robot.episodes(labels='sound')
    wave = signals.read_wav(robot.memory.attachment(event.id, 'audio'))
    assert event.stamp == pytest.approx(START + 4, abs=0.06)
    assert (wave.rate, len(wave.samples)) == (rate, 2 * rate)
    assert np.argmax(wave.samples > 0.3) / rate == pytest.approx(0.5, abs=0.06)


def test_endless_beeping_makes_few_events(robot):
    play(robot, room(60, range(2, 60, 2)))
    assert 5 <= len(robot.episodes()) <= 8


def test_an_incident_gets_the_sound_of_the_seconds_before(robot):
    play(robot, room(6))
    crash = happen(robot, 6, importance=0.9)
    assert len(robot.episodes()) == 1
    assert len(signals.read_wav(robot.memory.attachment(crash.id, 'audio')).samples) == 48000


@pytest.mark.parametrize('declared', [True, False])
def test_mp3_is_refused_by_name(robot, declared):
    if declared:
        describe(robot, coding_format='mp3')
    for n in range(3):
        message = Fields(__msgtype__=AUDIO + 'Data', data=b'\xff\xf3\x88\xc4' + bytes(284))
        robot.send('/audio/audio', message, START + n)
    assert robot.perception.counts['/audio/audio'].skipped == {'unsupported audio coding MP3': 3}
