import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from memory_node.encoders import image, session
from memory_node.encoders.process import supervisor, worker
from memory_node.errors import InvalidInputError, ModelError, TimedOutError


@pytest.fixture
def encoders(tiny, open_encoders, png):
    """Encoders whose child is running."""
    encoders = open_encoders(image_model=tiny.image(), provider='cpu')
    encoders.image.embed_image(png(red=255))
    return encoders


@pytest.fixture
def in_flight(encoders, png, eventually, monkeypatch):
    """A call that waits for a stopped child."""
    os.kill(encoders.image.pid, signal.SIGSTOP)
    eventually(lambda: state(encoders.image.pid) == 'T')
    sent, send = [], worker.send
    monkeypatch.setattr(worker, 'send', lambda *arguments: sent.append(send(*arguments)))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(encoders.image.embed_image, png(red=1))
        eventually(lambda: sent)
        yield call
        encoders.close()


def state(pid):
    try:
        return Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()[0]
    except OSError:
        return 'gone'


def test_images_and_prompted_words_are_embedded_by_a_child_started_on_first_use(
    tiny, open_encoders, png
):
    encoders = open_encoders(image_model=tiny.image(words={'prompt': 'green {}'}), provider='cpu')
    assert (encoders.image.pid, encoders.status()['image_provider']) == (None, 'not loaded')
    assert encoders.image.embed_image(png(red=200)) == pytest.approx([1, 0, 0])
    assert encoders.image.embed_words('red') == pytest.approx([0.5**0.5, 0.5**0.5, 0])
    assert (encoders.status()['image_provider'], encoders.warnings()) == ('cpu', [])
    ours = os.getpriority(os.PRIO_PROCESS, 0)
    assert os.getpriority(os.PRIO_PROCESS, encoders.image.pid) == min(
        ours + supervisor.NICENESS, 19
    )


def test_a_model_with_no_text_tower_reads_images_alone(tiny, open_encoders, png):
    tiny.image_graph(shape=(1, 8, 8, 3), axes=(1, 2))
    encoder = open_encoders(image_model=tiny.image(words=None, layout='nhwc')).image
    assert not encoder.reads_words
    assert encoder.embed_image(png(blue=9)) == pytest.approx([0, 0, 1])
    with pytest.raises(ModelError, match='no text tower'):
        encoder.embed_words('red')


def test_broken_images_and_ctrl_c_leave_the_child_serving(encoders, png):
    pid = encoders.image.pid
    for broken in (b'', b'not an image', png()[:40]):
        with pytest.raises(InvalidInputError, match='cannot be decoded'):
            encoders.image.embed_image(broken)
    os.kill(pid, signal.SIGINT)
    assert encoders.image.embed_image(png(green=5)).argmax() == 1
    assert (encoders.image.pid, encoders.warnings()) == (pid, [])


def test_queries_time_out_on_a_stopped_child_and_are_cached_late(encoders, png, eventually):
    encoder = encoders.image
    known = encoder.embed_image(png(green=5), query=True)
    os.kill(encoder.pid, signal.SIGSTOP)
    assert np.array_equal(encoder.embed_image(png(green=5), query=True, timeout=0), known)
    with pytest.raises(TimedOutError):  # Larger than the socket's buffer, so sending blocks too.
        encoder.embed_image(png(blue=5) + bytes(2**22), query=True, timeout=0.05)
    with pytest.raises(TimedOutError):
        encoder.embed_words('blue', timeout=0.05)
    assert encoder.cached_words('blue') is None
    os.kill(encoder.pid, signal.SIGCONT)
    eventually(lambda: encoder.cached_words('blue') is not None)


def test_words_do_not_wait_for_an_image(encoders, png):
    # Half a message keeps the child's image thread occupied for good.
    encoders.image.process.supervisor.current()._channels['images'].sendall(b'\xff\xff\x00\x00')
    with pytest.raises(TimedOutError):
        encoders.image.embed_image(png(red=1), query=True, timeout=0.05)
    assert encoders.image.embed_words('blue').argmax() == 2


def test_a_killed_child_fails_the_call_in_flight_and_restarts(encoders, in_flight, png):
    os.kill(encoders.image.pid, signal.SIGKILL)
    with pytest.raises(ModelError, match='killed by signal 9'):
        in_flight.result()
    assert encoders.image.embed_image(png(green=5)).argmax() == 1
    assert 'restarts so far: 1' in encoders.warnings()[0]


def test_close_unblocks_waiters_and_ends_the_child(encoders, in_flight, png):
    pid = encoders.image.pid
    encoders.close()
    with pytest.raises(ModelError, match='closed'):
        in_flight.result()
    with pytest.raises(ModelError, match='closed'):
        encoders.image.embed_image(png())
    assert state(pid) == 'gone'


def test_a_hung_child_is_killed(encoders, png, monkeypatch):
    monkeypatch.setattr(supervisor, 'HUNG_SECONDS', 0.1)
    os.kill(pid := encoders.image.pid, signal.SIGSTOP)
    with pytest.raises(ModelError, match='stopped answering'):
        encoders.image.embed_image(png(red=1))
    assert state(pid) == 'gone'


def test_a_child_that_keeps_dying_is_not_restarted_in_a_loop(tiny, open_encoders, monkeypatch):
    starts = tiny.folder / 'starts'
    monkeypatch.setattr(supervisor, '_PROGRAM', f'open({str(starts)!r}, "a").write("x")')
    monkeypatch.setattr(supervisor, 'FIRST_PAUSE_SECONDS', 60)
    encoder = open_encoders(image_model=tiny.image()).image
    for _ in range(10):
        with pytest.raises(ModelError) as failure:
            encoder.embed_words('red')
    assert 'may restart in' in str(failure.value)
    assert starts.read_text() == 'xx'


def test_a_model_that_does_not_load_is_a_warning_and_no_crash(tiny, open_encoders, png):
    encoders = open_encoders(image_model=tiny.image(model='tokenizer.json'), provider='cpu')
    with pytest.raises(ModelError, match='cannot be loaded'):
        encoders.image.embed_image(png())
    (warning,) = encoders.warnings()
    assert 'tokenizer.json cannot be loaded' in warning


@pytest.mark.skipif('cuda' in session.gpu_providers(), reason='needs a build with no CUDA')
def test_an_absent_provider_is_a_warning(tiny, open_encoders, png):
    encoders = open_encoders(image_model=tiny.image(), provider='cuda')
    encoders.image.embed_image(png(red=1))
    assert encoders.status()['image_provider'] == 'cpu'
    assert 'fell back to cpu: this build of onnxruntime has no cuda' in encoders.warnings()[0]


def test_an_idle_text_tower_is_unloaded(tiny, open_encoders, monkeypatch, eventually):
    monkeypatch.setattr(image, 'WORDS_IDLE_SECONDS', 0)
    encoder = open_encoders(image_model=tiny.image()).image
    texts = ('red' + ' ' * spaces for spaces in range(10**6))
    encoder.embed_words(next(texts))
    (tiny.folder / 'text.onnx').unlink()

    def needs_its_file_again():
        try:
            encoder.embed_words(next(texts))
        except ModelError as error:
            return 'cannot be loaded' in str(error)

    eventually(needs_its_file_again)


def test_the_text_tower_is_unloaded_after_a_list(tiny, open_encoders):
    encoder = open_encoders(image_model=tiny.image()).image
    assert [vector.argmax() for vector in encoder.embed_list(['green', 'red'])] == [1, 0]
    (tiny.folder / 'text.onnx').unlink()
    with pytest.raises(ModelError, match='cannot be loaded'):
        encoder.embed_words('blue')


def test_even_a_stopped_child_dies_with_a_killed_script_that_has_no_main_guard(tiny, eventually):
    script = tiny.folder / 'script.py'
    script.write_text(
        'import sys, threading\n'
        'from memory_node.config import Config\n'
        'from memory_node.encoders.encoders import Encoders\n'
        'image = Encoders(Config(text_model="none", image_model=sys.argv[1])).image\n'
        'caller = threading.Thread(target=image.embed_words, args=["red"])\n'
        'caller.start(); caller.join()\n'
        'image.embed_words("blue")\n'
        'print(image.pid, flush=True); input()\n'
    )
    command = [sys.executable, script, tiny.image()]
    environment = os.environ | {'PYTHONPATH': os.pathsep.join(sys.path)}
    pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as parent:
        pid = int(parent.stdout.readline())
        os.kill(pid, signal.SIGSTOP)
        parent.kill()
    eventually(lambda: state(pid) in ('gone', 'Z'))
