"""Deleting from the archive, also what no robot holds any more."""

import numpy as np
import pytest
from archive.archives import attached, column, memctl, push, query, result_of

from memory_node import Config, InvalidInputError, Memory, NotFoundError, Pose, StoreError
from memory_node.archive import database
from memory_node.archive.pulling import Puller
from memory_node.archive.session import Session
from memory_node.errors import UnavailableError
from memory_node.memory import engine_of

NO_MODELS = Config(text_model='none', image_model='none')


@pytest.fixture
def evicted(dsn, open_memory, tmp_path):
    """A store that has pushed a visit to Ann, and evicted it. Another robot has one too."""
    other = open_memory(path=tmp_path / 'other')
    other.remember('visited Ann')
    push(dsn, other, 'other')
    memory = open_memory(path=tmp_path / 'own', disk_budget_mb=2, eviction='oldest')
    visit = memory.remember('visited Ann', attachments={'note': b'her room'})
    for turn in range(6):
        push(dsn, memory, 'own')
        for scan in np.random.default_rng(turn).bytes(10):
            noise = np.random.default_rng([turn, scan]).bytes(50_000)
            memory.remember('a scan', attachments={'scan': noise})
    with pytest.raises(NotFoundError):
        memory.get(visit)
    memory.close()
    return tmp_path / 'own'


def visits(dsn):
    return column(dsn, 'robot', "text = 'visited Ann'")


def test_erasing_on_a_robot_with_an_archive_reaches_what_it_has_evicted(dsn, evicted, tmp_path):
    erase = 'erase', 'Ann', '--store', evicted, '--set', f'archive={dsn}', '--set', 'robot=own'
    assert result_of(memctl(*erase))['archive_count'] == 1
    assert visits(dsn) == ['other', 'own']
    done = result_of(memctl(*erase, '--yes'))
    assert (done['count'], done['archive_count'], visits(dsn)) == (0, 1, ['other'])
    files = [one.read_bytes() for one in (tmp_path / 'ros').rglob('*') if one.is_file()]
    assert len(files) == len(attached(dsn)) == 50 and b'her room' not in files


def test_erasing_in_the_archive_takes_every_robots_or_only_some(dsn, evicted):
    erase = 'erase', 'Ann', '--archive', dsn
    assert result_of(memctl(*erase))['count'] == 2
    assert result_of(memctl(*erase, '--robot', 'other', '--yes'))['count'] == 1
    assert visits(dsn) == ['own']
    assert result_of(memctl(*erase, '--yes'))['count'] == 1
    assert not visits(dsn) and not query(dsn, "SELECT FROM memory.terms WHERE term = 'ann'")


def test_a_robot_forgets_what_the_archive_has_and_cannot_send_it_back(dsn, open_memory):
    memory = open_memory()
    secret, kept = memory.remember('a secret'), memory.remember('a pallet')
    push(dsn, memory)
    with Memory.open_archive(dsn, NO_MODELS) as archive:
        before = engine_of(archive).reader.revision()
        archive.forget(secret)
        assert engine_of(archive).reader.revision() != before
        assert archive.stats()['robots'] == {'robot1': 1}
        with pytest.raises(NotFoundError):
            archive.forget(secret)
    push(dsn, memory, again=True)
    assert column(dsn, 'id') == [kept]
    with database.connect(dsn) as connection:
        Puller(Session(engine_of(memory), None), simulated=False).pull(connection)
    assert [hit.episode.id for hit in memory.recall(order='latest').hits] == [kept]


def test_an_object_goes_with_its_changes(dsn, open_memory, clock):
    memory = open_memory(clock=clock)
    for x in (1, 9):
        clock.time += 100
        memory.remember(subject='pallet 7', target=Pose(x, 0), pose=Pose(0, 0))
    memory.flush()
    push(dsn, memory)
    assert column(dsn, 'id', "kind = 'change'")
    with Memory.open_archive(dsn, NO_MODELS) as archive:
        archive.forget(*column(dsn, 'id', "kind = 'object'"))
    assert not column(dsn, 'id', "kind IN ('object', 'change')")


def test_what_may_not_delete_or_names_no_robot_deletes_nothing(dsn, open_memory):
    memory = open_memory()
    note = memory.remember('a secret')
    push(dsn, memory)
    with Memory.open_archive(dsn, NO_MODELS) as archive:
        with pytest.raises(InvalidInputError, match='robots is empty'):
            archive.erase('secret', robots=[], yes=True)
        with pytest.raises(InvalidInputError, match='needs a filter'):
            archive.erase(robots='robot1', yes=True)
    locked = Config(text_model='none', image_model='none', allow_forget=False)
    with Memory.open_archive(dsn, locked) as archive, pytest.raises(UnavailableError):
        archive.forget(note)
    assert column(dsn, 'id') == [note]


def test_robots_and_readers_have_roles_of_their_own(dsn, postgres, open_memory, tmp_path):
    """As the docs set them up."""
    name = dsn.partition('?')[0].rpartition('/')[2]
    roles = f"""
        CREATE EXTENSION vector;
        CREATE ROLE {name}_fleet; GRANT CREATE ON DATABASE {name} TO {name}_fleet;
        CREATE ROLE {name}_a LOGIN PASSWORD 'a' IN ROLE {name}_fleet;
        CREATE ROLE {name}_b LOGIN PASSWORD 'b' IN ROLE {name}_fleet;
        ALTER ROLE {name}_a SET role = {name}_fleet; ALTER ROLE {name}_b SET role = {name}_fleet;
        CREATE ROLE {name}_c LOGIN PASSWORD 'c' IN ROLE pg_read_all_data;
    """
    with database.connect(dsn) as connection:
        connection.execute(roles)
    as_a, as_b, as_c = (
        f'postgresql://{name}_{one}:{one}@127.0.0.1:{postgres.port}/{name}' for one in 'abc'
    )
    for role, year in ((as_a, 1), (as_b, 2)):  # Each adds a partition, and a space.
        memory = open_memory(path=tmp_path / str(year))
        note = memory.remember(
            'a note', stamp=1.6e9 + year * 3e7, embedding=[1, 0], space=f's{year}'
        )
        push(role, memory, f'robot{year}')
    with Memory.open_archive(as_c, NO_MODELS) as archive:
        assert archive.recall('note').count == 2
        with pytest.raises(StoreError, match='permission denied'):
            archive.forget(note)
    assert len(column(dsn, 'id')) == 2
