import re
from pathlib import Path

import pytest

from memory_node import Config, Geo, InvalidInputError, Pose
from memory_node.bags.ingest import ingest
from memory_node.memory import engine_of
from memory_node.places_file import PlacesFile

EXAMPLE = Path(__file__).parents[1] / 'config' / 'example_places.yml'
BAG = Path(__file__).parent / 'data' / 'nav2_warehouse'


@pytest.fixture
def load(tmp_path):
    def run(memory, text, name='places.yaml'):
        (tmp_path / name).write_text(text)
        engine = engine_of(memory)
        return PlacesFile.read(str(tmp_path / name), engine.config).load(engine.reader, memory)

    return run


def name_at(memory, position):
    with engine_of(memory).reader.snapshot() as snapshot:
        is_pose = isinstance(position, Pose)
        place = snapshot.places.at(snapshot.on_current_map(position) if is_pose else position)
    return place and place.name


def test_the_example_loads_once_however_often_it_is_loaded(open_memory, load):
    with open_memory(map_id='ground floor') as memory:
        assert len(load(memory, EXAMPLE.read_text()).added) == 4
    memory = open_memory(map_id='ground floor')
    assert len(load(memory, EXAMPLE.read_text()).unchanged) == len(memory) == 4
    asked = Pose(2, 3), Pose(23, 5), Pose(16, 7), Geo(47.39774, 8.5456), Geo(47.3985, 8.5469)
    names = ['loading dock', 'aisle 3', None, 'landing pad', 'north field']
    assert [name_at(memory, position) for position in asked] == names


def test_an_edited_place_is_replaced_and_only_the_files_own_are_removed(memory, load):
    memory.remember(kind='place', subject='office', pose=Pose(50, 50))
    load(memory, 'places: {gate: {x: 90, y: 0}}', 'other.yaml')
    load(memory, 'places: {dock: {polygon: [[0, 0], [4, 0], [0, 4]]}, bay: {x: 20, y: 0}}')
    changes = load(memory, 'places: {dock: {x: 10, y: 0}}')
    assert (changes.replaced, changes.removed, len(memory)) == (['dock'], ['bay'], 3)
    names = [name_at(memory, Pose(*at)) for at in ((1, 1), (10, 0), (20, 0), (50, 50), (90, 0))]
    assert names == [None, 'dock', None, 'office', 'gate']


def test_an_edit_counts_under_an_earlier_clock_and_without_forgetting(open_memory, load, clock):
    with open_memory(clock=clock, use_sim_time=True) as memory:
        load(memory, 'places: {dock: {x: 0, y: 0}, bay: {x: 20, y: 0}}')
    clock.time -= 1000
    memory = open_memory(clock=clock, use_sim_time=True, allow_forget=False)
    assert load(memory, 'places: {dock: {x: 10, y: 0}}').kept == ['bay']
    assert name_at(memory, Pose(10, 0)) == 'dock'
    assert load(memory, 'places: {dock: {x: 10, y: 0}}').unchanged == ['dock']


@pytest.mark.parametrize('line', ['frame: ~', 'frame: /map', 'map_id: null'])
def test_a_null_frame_or_map_is_the_robots_own(memory, load, line):
    load(memory, f'{line}\nplaces: {{dock: {{x: 0, y: 0}}}}')
    assert name_at(memory, Pose(0, 0)) == 'dock'


def test_names_stay_as_they_were_typed(memory, load):
    names = ['007', '3.10', 'Off', '12:30', '2024-01-01', 'null', 'Küche']
    lines = [f'  {name}: {{x: {at}e1, y: 0}}\n' for at, name in enumerate(names)]
    load(memory, f'places:\n{"".join(lines)}')
    assert [name_at(memory, Pose(10 * at, 0)) for at in range(len(names))] == names


@pytest.mark.parametrize(
    ('line', 'cause'),
    [
        ('Docks: {x: 1, y: 1}', 'line 2 has a place of the same name'),
        ('bay: {x: 1}', 'give x and y'),
        ('bay: {x: 1, y: 1, x: 2}', 'x is given twice'),
        ('bay: {x: 1, y: 1, raduis: 2}', "did you mean 'radius'"),
        ('bay: {x: 1, y: 1, radius: -2}', 'radius must be at least 0'),
        ("bay: {x: '1,5', y: 1}", 'x must be a number'),
        ('bay: {latitude: 100, longitude: 1}', 'latitude must be from'),
        ('bay: {polygon: [[0, 0], [4, 4], [4, 0], [0, 4]]}', 'crosses'),
        ('bay: {polygon: [[0, 0], [4, 4], [4, 0]], radius: 1}', 'radius does not go with polygon'),
        ('bay: [1, 2]', 'must be a map'),
        ('bay: {x: 1, y: 1, frame: Map}', "did you mean 'map'"),
        ('bay: {x: 1, y: 1, frame: map.}', "did you mean 'map'"),
    ],
)
def test_a_bad_place_is_named_and_nothing_is_stored(memory, load, line, cause):
    where = re.escape(f"places.yaml: line 3, place '{line.partition(':')[0]}'")
    with pytest.raises(InvalidInputError, match=f'{where}: .*{cause}'):
        load(memory, f'places:\n  dock: {{x: 0, y: 0}}\n  {line}\n')
    assert not len(memory)


@pytest.mark.parametrize('text', ['', 'places:', 'places: [', 'dock: {x: 0, y: 0}'])
def test_a_file_that_lists_nothing_removes_nothing(memory, load, text):
    load(memory, 'places: {dock: {x: 0, y: 0}}')
    with pytest.raises(InvalidInputError, match=r'places\.yaml'):
        load(memory, text)
    assert len(memory) == 1


def test_ingest_reads_the_file_before_it_makes_a_store(store, open_memory, tmp_path):
    without_models = {'text_model': 'none', 'image_model': 'none'}
    with pytest.raises(InvalidInputError, match=r'absent\.yaml'):
        ingest(BAG, store, Config(places_file=tmp_path / 'absent.yaml', **without_models))
    assert not store.exists()
    ingest(BAG, store, Config(places_file=EXAMPLE, **without_models), topics=['/odom'])
    assert name_at(open_memory(read_only=True), Pose(23, 5)) == 'aisle 3'
