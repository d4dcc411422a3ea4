import itertools
import json
import struct

import numpy as np
import pytest

from memory_node import signals
from memory_node.errors import InvalidInputError, ModelError
from memory_node.signals import Series, Wave


def hum(hertz):
    return lambda t, _: sum(np.sin(2 * np.pi * hertz * k * t) / k**2 for k in (1, 2))


def knock(hertz, decay):
    return lambda t, _: 3 * np.sin(2 * np.pi * hertz * t) * np.exp(-t / decay)


def noise(t, random):
    return random.standard_normal(len(t))


def clip(kind, rate, lasts, before, after, level, background, seed):
    random = np.random.default_rng(seed)
    middle = kind(np.arange(int(lasts * rate)) / rate, random)
    samples = np.pad(middle, (int(before * rate), int(after * rate)))
    return level * (samples + background * random.standard_normal(len(samples)))


def wav(samples, rate):
    return signals.write_wav(Wave(samples[:, None], rate))


def window(samples, rate, seed=0, kept=slice(None)):
    turned = np.linalg.qr(np.random.default_rng(seed).standard_normal((3, 3)))[0]
    values = (np.outer(samples, [1, 0, 0.3]) + np.array([0, 0, 9.81])) @ turned
    times = np.arange(len(samples)) / rate
    return signals.write_window(0, [Series('acceleration', times[kept], values[kept])])


def assert_only_the_same_kind_matches(encoder, files):
    vectors = {key: encoder.embed(data) for key, data in files.items()}
    wrong = [
        (a, b, round(float(vectors[a] @ vectors[b]), 2))
        for a, b in itertools.combinations(vectors, 2)
        if (vectors[a] @ vectors[b] >= encoder.match_cosine) != (a[0] == b[0])
    ]
    assert not wrong


def test_a_sound_matches_its_own_kind_however_it_was_recorded(open_encoders):
    kinds = {
        'hum': hum(120),
        'higher hum': hum(150),
        'octave': hum(240),
        'whine': hum(1800),
        'knock': knock(240, 0.02),
        'click': knock(1800, 0.005),
        'noise': noise,
        'silence': lambda t, _: 0 * t,
    }
    takes = [
        (16000, 2, 0, 0, 0.2, 0),
        (8000, 0.5, 3, 1, 0.02, 0.1),
        (44100, 1, 0.2, 0.3, 0.1, 0.3),
        (22050, 0.4, 0, 2, 0.2, 0.02),
    ]
    files = {
        (name, n): wav(clip(kind, *take[:5], take[5] * (name != 'silence'), n), take[0])
        for name, kind in kinds.items()
        for n, take in enumerate(takes)
    }
    assert_only_the_same_kind_matches(open_encoders().sound, files)


def test_a_vibration_matches_its_own_kind_however_the_imu_is_mounted(open_encoders):
    kinds = {'wobble': hum(7), 'wheel': hum(18), 'motor': hum(23), 'bump': knock(18, 0.06)}
    takes = [(200, 5, 0, 0, 1, 0), (100, 2, 3, 0, 0.2, 0.1), (400, 1.5, 1, 3, 4, 0.3)]
    files = {
        (name, n): window(clip(kind, *take, n), take[0], n)
        for name, kind in (kinds | {'noise': noise}).items()
        for n, take in enumerate(takes)
    }
    lossy = np.random.default_rng(0).random(1000) > 0.1
    files['wheel', 'lossy'] = window(clip(hum(18), *takes[0], 0), 200, kept=lossy)
    files['still', 0] = window(np.zeros(500), 100)
    assert_only_the_same_kind_matches(open_encoders().vibration, files)


@pytest.mark.parametrize(('count', 'rate'), [(1, 16000), (3, 1), (500, 100), (400_000, 8000)])
def test_a_clip_of_any_length_and_rate_has_a_unit_vector(open_encoders, count, rate):
    sound = open_encoders().sound
    vector = sound.embed(wav(np.random.default_rng(0).uniform(-1, 1, count), rate))
    assert vector.shape == (sound.dimension,)
    assert np.linalg.norm(vector) == pytest.approx(1)


def test_a_window_without_an_imu_has_nothing_to_embed(open_encoders):
    data = signals.write_window(0, [Series('speed', np.arange(50.0), np.ones(50))])
    signals.read_window(data)
    assert not signals.has_motion(data) and signals.has_motion(window(np.ones(50), 100))
    with pytest.raises(InvalidInputError, match='no acceleration'):
        open_encoders().vibration.embed(data)


def riff(tag, bits, data, *, channels=1, size=None, extensible=False):
    block = channels * bits // 8
    form = struct.pack('<HHIIHH', 0xFFFE if extensible else tag, channels, 8000, 0, block, bits)
    form += struct.pack('<HHIH14x', 22, bits, 0, tag) * extensible
    chunks = b'LIST\3\0\0\0odd\0fmt ' + struct.pack('<I', len(form)) + form
    return b'RIFF\0\0\0\0WAVE' + chunks + b'data' + struct.pack('<I', size or 0) + data


@pytest.mark.parametrize(
    'data',
    [
        riff(1, 8, bytes([192, 96])),
        riff(1, 16, struct.pack('<2h', 2**14, -(2**13)) + b'junk', size=4),
        riff(1, 16, struct.pack('<2h', 2**14, -(2**13)) + b'x', size=2**32 - 1, channels=2),
        riff(1, 24, b'\0\0\x40\0\0\xe0', extensible=True),
        riff(1, 32, struct.pack('<2i', 2**30, -(2**29))),
        riff(3, 32, struct.pack('<2f', 0.5, -0.25), extensible=True),
        riff(3, 64, struct.pack('<2d', 0.5, -0.25)),
    ],
)
def test_every_kind_of_pcm_gives_the_same_samples(data):
    assert signals.read_wav(data).samples.ravel().tolist() == [0.5, -0.25]


def series(**keys):
    return json.dumps({'series': [{'name': 'a', 'times': [0], 'values': [1]} | keys]}).encode()


@pytest.mark.parametrize(
    ('check', 'data', 'cause'),
    [
        (signals.check_wav, b'ID3\4' + bytes(40), 'MP3'),
        (signals.check_wav, 'a.wav', 'bytes of a file'),
        (signals.check_wav, riff(7, 8, b'abc'), 'mu-law'),
        (signals.check_wav, riff(1, 16, b''), 'empty'),
        (signals.check_wav, riff(1, 16, b'ab', channels=0), '0 channels'),
        (signals.check_wav, riff(1, 16, b'ab')[:30], 'cut short'),
        (signals.read_window, b'\x80', 'not valid JSON'),
        (signals.read_window, b'{"format": 2, "series": []}', 'format is 2'),
        (signals.read_window, series(values=[1, 2]), 'for each time'),
        (signals.read_window, series(values=[float('nan')]), 'NaN'),
        (signals.read_window, series(values=['x']), 'numbers'),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(check, data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        check(data)


@pytest.mark.parametrize(('shape', 'seconds'), [(['n'], None), ([1, 8000], 2), ([1, 1, 400], 0.1)])
def test_an_audio_model_gets_the_waveform_in_its_own_shape(tiny, open_encoders, shape, seconds):
    sound = open_encoders(audio_model=tiny.wave('audio', shape, seconds=seconds)).sound
    vector = sound.embed(wav(0.5 * np.sin(np.arange(16000) * np.pi / 80), 16000))
    assert vector / vector[1] == pytest.approx([0.5, 1, 0], abs=0.01)
    assert sound.space != open_encoders().sound.space


def test_a_vibration_model_gets_three_axes_without_gravity(tiny, open_encoders):
    model = tiny.wave('vibration', [1, 3, 'n'])
    times = np.arange(200) / 100
    values = np.outer(np.sin(times * 10 * np.pi), [3, 4, 0]) + np.array([0, 0, 9.81])
    data = signals.write_window(0, [Series('acceleration', times, values)])
    vector = open_encoders(vibration_model=model).vibration.embed(data)
    assert vector == pytest.approx([0.6, 0.8, 0], abs=0.01)
    with pytest.raises(ModelError, match="kind must be 'audio'"):
        open_encoders(audio_model=model)
