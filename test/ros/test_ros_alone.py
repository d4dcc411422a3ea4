"""A planner's interpreter has ROS and NumPy, and none of the node's libraries."""

import subprocess
import sys

import numpy as np
import pytest

ABSENT = 'cv2 lmdb msgpack numkong onnx onnxruntime tokenizers Stemmer rosbags zstandard lz4 rich'

PLANNER = """
import numpy as np
import pytest

from memory_node import InvalidInputError, Pose, UnavailableError
from memory_node.ros.client import MemoryClient

with MemoryClient(timeout=60) as memory:
    news = memory.subscribe('pallets', 'pallet')
    image = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    id = memory.remember('a pallet', pose=Pose(1, 2), image=image)
    again = memory.remember('the same image', image=memory.attachment(id, 'image'))
    assert memory.ask('Where did I last see a pallet?').hits[0].episode.id == id
    assert next(iter(news)).episodes[0].id == id
    with pytest.raises(UnavailableError, match='OpenCV'):
        memory.image(id)
    with pytest.raises(InvalidInputError, match='cannot be decoded'):
        memory.remember(image=memory.attachment(id, 'image')[:40])
    print(again, memory.remember(image=image[..., 0]))
"""


def run_without(modules, program):
    hide = f'import sys; sys.modules.update(dict.fromkeys({modules.split()}))\n'
    done = subprocess.run([sys.executable, '-c', hide + program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize('interface', ['msg.Episode', 'srv.Recall'])
def test_the_interfaces_import_nothing_else_of_the_package(interface):
    program = f"""
import memory_node.msg, memory_node.srv
type(memory_node.{interface}).__import_type_support__()
print(*(name.split('.')[1] for name in sys.modules if name.startswith('memory_node.')))
"""
    loaded = set(run_without(ABSENT, program))
    assert {name for name in loaded if 'typesupport' not in name} == {'msg', 'srv'}


def test_the_client_calls_the_node(start_node, client):
    start_node()
    colour, grey = run_without(ABSENT, PLANNER)
    sent = np.arange(60).reshape(4, 5, 3)
    assert (client.image(colour) == sent).all()
    assert (client.image(grey) == sent[..., :1]).all()
