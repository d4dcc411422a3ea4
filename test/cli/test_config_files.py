import pytest

from memory_node import Config, InvalidInputError
from memory_node.cli.settings import load

TIDY = """\
memory_node:
  ros__parameters:
    commit_period: 2.0
    disk_budget_mb: 1000.0
    use_sim_time: true
    map_id: '3'
    topics: ['/notes']
"""
MEANT = Config(commit_period=2, disk_budget_mb=1000, use_sim_time=True, map_id='3', topics='/notes')
WAYS = {
    'tidy': TIDY.encode(),
    'whole numbers': TIDY.replace('.0', '').encode(),
    'an exponent': TIDY.replace('1000.0', '1e3').encode(),
    'quotes': TIDY.replace('2.0', '"2"').replace('true', '"True"').encode(),
    'a number for a name': TIDY.replace("'3'", '3').encode(),
    'a lone string': TIDY.replace("['/notes']", '/notes').encode(),
    'CRLF and a BOM': TIDY.replace('\n', '\r\n').encode('utf-8-sig'),
    'UTF-16': TIDY.encode('utf-16'),
    'no sections': '\n'.join(line.strip() for line in TIDY.splitlines()[2:]).encode(),
    "ROS's own parameters": f'{TIDY}    qos_overrides./tf.subscription.depth: 5\n'.encode(),
    'another node too': f'{TIDY}amcl:\n  ros__parameters:\n    alpha1: 0.2\n'.encode(),
}


@pytest.mark.parametrize('way', WAYS)
def test_a_file_means_the_same_however_it_is_written(tmp_path, way):
    (tmp_path / 'robot.yaml').write_bytes(WAYS[way])
    assert load(str(tmp_path / 'robot.yaml'), [])[0] == MEANT


@pytest.mark.parametrize(
    ('right', 'wrong', 'message'),
    [
        ('commit_period', 'comit_period', "'comit_period'; did you mean 'commit_period'"),
        ('ros__parameters', 'ros_parameters', "did you mean 'ros__parameters'"),
        ('2.0', '2 s', "commit_period must be a number, not '2 s'"),
        ("'3'", '1.10', 'map_id must be a string'),
        ('    topics', '\ttopics', 'line 7'),
    ],
)
def test_a_mistake_is_named(tmp_path, right, wrong, message):
    (tmp_path / 'robot.yaml').write_text(TIDY.replace(right, wrong))
    with pytest.raises(InvalidInputError, match=message):
        load(str(tmp_path / 'robot.yaml'), [])
