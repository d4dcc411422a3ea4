import json
import math
import subprocess
import sys

import pytest
from pages import call, served, write_bumper_bag

from memory_node import Config
from memory_node.bags.ingest import ingest
from memory_node.episode import OBJECT_MAP
from memory_node.simulation import script, world

NO_MODELS = ('--set', 'text_model=none', '--set', 'image_model=none')


def demo(*words):
    command = [sys.executable, '-m', 'memory_node.cli', 'demo', '--json', *words]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    report = json.loads(run.stdout)
    assert report['simulated'] and 'simulated' in run.stderr
    return {answer['question']: answer for answer in report['answers']}


def at(time, within=1.5):
    return pytest.approx(script.START + time, abs=within)


def metres(pose, other):
    return math.hypot(pose['x'] - other.x, pose['y'] - other.y)


def check_what_needs_no_model(answers):
    corridor = answers['Is the north corridor still blocked?']
    state = corridor['state']
    assert (state['value'], state['previous']) == ('clear', 'blocked')
    assert state['since'] == at(script.PALLET_MOVED) and corridor['summary'].startswith('No')
    around = answers['What happened within 3 m of here in the last hour?']
    end = script.ROUTE.at(script.DURATION).pose
    assert around['verdict'] == 'found'
    near = [hit['episode'] for hit in around['hits']]
    assert all(metres(one['target'] or one['pose'], end) <= 3 for one in near)
    assert around['hits'][0]['episode']['last_seen'] >= script.START + script.DOCKED - 0.5
    docking = answers['What did I try when docking last failed, and what worked?']
    assert [
        (hit['episode']['outcome'], hit['episode']['last_seen']) for hit in docking['hits']
    ] == [
        ('failed', at(script.DOCKING_FAILED)),
        ('succeeded', at(script.DOCKED)),
    ]
    assert docking['hits'][1]['episode']['reasoning'].startswith('backed off')
    sources = {hit['episode']['source'] for a in answers.values() for hit in a['hits']}
    assert {source for source in sources if not source.startswith('/')} == {OBJECT_MAP}
    check_the_objects(answers)


def check_the_objects(answers):
    barrels, pallet = (script.SIGHTINGS[at].item for at in (0, 5))
    located, gone = answers['Where is the pallet?'], answers['Are the barrels still there?']
    assert (located['verdict'], located['count']) == ('found', 1)
    assert metres(located['hits'][0]['episode']['target'], pallet) < 0.3
    goal = located['goal']
    facing = math.atan2(pallet.y - goal['y'], pallet.x - goal['x'])
    assert 0.65 < metres(goal, pallet) < 3 and goal['yaw'] == pytest.approx(facing, abs=0.2)
    was = gone['hits'][0]['episode']
    assert (gone['verdict'], gone['goal'], was['state']) == ('none', None, 'gone')
    assert metres(was['target'], barrels) < 0.3
    changes = [hit['episode'] for hit in answers['What has appeared, moved or gone?']['hits']]
    assert [(one['subject'], *one['labels']) for one in changes] == [
        ('pallet', 'moved'),
        ('barrel', 'gone'),
    ]


def test_the_demo_answers_as_the_patrol_went(models):
    answers = demo('--ask', 'Where did I last see a forklift?')
    check_what_needs_no_model(answers)
    for question, time in [
        ('Where did I last see a pallet?', script.AT_MOVED_PALLET),
        ('Where did I last see a forklift?', script.AT_FORKLIFT),
        ('When did I first see what the camera shows now?', script.FIRST_APPROACH),
    ]:
        seen = answers[question]['hits'][0]['episode']
        assert (answers[question]['verdict'], seen['last_seen']) == ('found', at(time, 4)), question
        assert metres(seen['pose'], script.ROUTE.at(seen['stamp'] - script.START).pose) < 0.5
    assert answers['Have I seen a giraffe?']['verdict'] == 'none'


def test_without_models_the_demo_knows_only_what_the_detector_saw(store):
    answers = demo('--rate', '8', '--store', store, *NO_MODELS)
    with served(str(store)) as url:
        (site,) = call(f'{url}api/window')[1]['maps']
    assert site['grid']['size'] == pytest.approx([world.WIDTH, world.DEPTH], abs=0.3)
    check_what_needs_no_model(answers)
    for question in (
        'Have I seen a giraffe?',
        'When did I first see what the camera shows now?',
    ):
        assert (answers[question]['verdict'], answers[question]['count']) == ('uncertain', 0)


def test_the_demo_ends_with_the_command_that_opens_its_page(tmp_path, store):
    write_bumper_bag(tmp_path / 'bag')
    ingest(tmp_path / 'bag', store, Config(text_model='none', image_model='none'), topics=['/note'])
    words = ['demo', tmp_path / 'bag', '--rate', '30', '--store', store, *NO_MODELS]
    command = [sys.executable, '-m', 'memory_node.cli', *words]
    said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert 'this run is added to what it holds' in ' '.join(said.split())
    assert said.splitlines()[-1].split() == ['memctl', 'serve', *map(str, words[-6:]), '--open']
    with served(str(store)) as url:
        unread = call(f'{url}api/window')[1]['unread']
    assert [name for name, *_ in unread] == ['/bump']  # The node read /odom, as it appeared.
