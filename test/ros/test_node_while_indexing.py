import os

import pytest
from waiting import until

from memory_node import Pose, UnavailableError

HELD_BACK = """
import os, time
from memory_node.engine import loading, rebuilding

def run(self, real=rebuilding.Rebuilder._run):
    while not (os.path.exists({go!r}) or self._stopped.is_set()):
        time.sleep(0.02)
    real(self)

loading.READ_AT_OPEN, rebuilding.Rebuilder._run = 0, run
"""


def test_the_node_records_and_answers_while_it_indexes_its_store(
    open_memory, start_node, client, tmp_path, monkeypatch
):
    with open_memory() as memory:
        ids = memory.remember_many({'text': f'pallet {n}', 'key': str(n)} for n in range(50))
    go, places = tmp_path / 'go', tmp_path / 'site.yaml'
    places.write_text('places: {aisle: {polygon: [[0, 0], [20, 0], [20, 2], [0, 2]]}}')
    (tmp_path / 'sitecustomize.py').write_text(HELD_BACK.format(go=str(go)))
    monkeypatch.setenv('PYTHONPATH', str(tmp_path), prepend=os.pathsep)
    start_node(places_file=str(places))

    assert client.remember('pallet again', key='7') == ids[7]
    client.remember('pallet here', pose=Pose(1, 1))
    assert client.get(ids[3]).text == 'pallet 3'
    for answer in (client.recall('giraffe'), client.ask('How many pallets have you seen?')):
        assert (answer.verdict, answer.complete) == ('uncertain', False)
    for refused in (lambda: client.forget(ids[0]), lambda: client.subscribe('new', 'pallet')):
        with pytest.raises(UnavailableError):
            refused()

    go.touch()
    until(lambda: client.recall(kinds='place').verdict == 'found')
    assert (client.recall('pallet').count, client.recall('pallet', near='aisle').count) == (51, 1)
    client.subscribe('new', 'pallet')
