import json
import uuid

import pytest
from perception.sensors.sensor_messages import data, play, texts
from robot import START

TEXT = data('String')
TELEMETRY = {
    'json': lambda n: json.dumps({'seq': n, 'volts': 24 - n / 1e4, 'mode': 'idle'}),
    'uuid': lambda n: json.dumps({'id': str(uuid.uuid5(uuid.NAMESPACE_OID, str(n)))}),
    'words': lambda n: json.dumps({'tag': ''.join('ghjkmnpqsv'[int(d)] for d in str(n))}),
    'pairs': lambda n: f'left={n} right={-n} mode=auto',
    'row': lambda n: f'{n},{n / 3:.2f},0',
    'nmea': lambda n: f'$GP{("GGA", "RMC")[n % 2]},{120000 + n}.00,4807.038,N,1*{n % 256:02X}',
    'counter': lambda n: f'Hello World: {n}',
}


@pytest.mark.parametrize('kind', TELEMETRY)
def test_telemetry_is_sampled_and_counted_and_hides_no_other_message(robot, kind):
    lines = list(map(TELEMETRY[kind], range(1200)))
    play(robot, '/telemetry', TEXT, [*lines[:600], 'Gripper jammed', *lines[600:]], 10)
    notes = robot.episodes()
    assert len(notes) < 65
    assert sum(note.seen_count for note in notes) == 1201
    assert {lines[0], 'Gripper jammed', lines[-1]} <= {note.text for note in notes}
    assert len(robot.warnings) == 1 and '/telemetry' in robot.warnings[0]


@pytest.mark.parametrize(('usual', 'unusual'), [('idle', 'stalled'), (0, 17), (False, True)])
def test_a_field_that_changes_for_one_message_is_stored_each_time(robot, usual, unusual):
    lines = [
        json.dumps({'seq': n, 'state': unusual if n in (200, 400) else usual}) for n in range(600)
    ]
    play(robot, '/telemetry', TEXT, lines, 20)
    assert {lines[200], lines[201], lines[400], lines[401]} <= set(texts(robot))


def test_a_status_that_flaps_is_bounded_and_its_last_word_is_stored_without_a_flush(robot):
    play(robot, '/status', TEXT, ['busy', 'idle'] * 500 + ['busy'], 10)
    for second in (115, 117):
        robot.perception.tick(START + second)
    assert len(robot.memory) < 90
    latest = robot.memory.recall(order='latest').hits[0].episode
    assert (latest.text, latest.stamp) == ('busy', START + 100)


@pytest.mark.parametrize('rate', [0.2, 200], ids=['now and then', 'all at once'])
def test_sentences_with_numbers_are_all_kept(robot, rate):
    lines = [f'Picked order {n}' for n in range(200)]
    play(robot, '/notes', TEXT, lines, rate)
    assert (texts(robot), robot.warnings) == (lines, [])


def test_a_repeat_extends_its_note(robot):
    play(robot, '/notes', TEXT, ['Door open'] * 100, 10)
    [note] = robot.episodes()
    assert (note.seen_count, note.last_seen) == (100, pytest.approx(START + 9.9))
