"""The tools, through the SDK's own client."""

import base64
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from robot import scenery
from tracked import add_object

from memory_node import Config, Geo, Pose, images
from memory_node.cli.access import StoreSession
from memory_node.cli.mcp_replies import MIN_TOKENS, ReplyBudget
from memory_node.memory import engine_of

mcp = pytest.importorskip('mcp', reason='the extra "mcp" is not installed')
from_thread = pytest.importorskip('anyio.from_thread')
tools = pytest.importorskip('memory_node.cli.mcp_tools')


class Planner:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def __call__(self, tool, **arguments):
        """Return the reply. `images` and `tokens` then describe it."""
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        text, *shown = result.content
        self.images = [images.decode(base64.b64decode(image.data)) for image in shown]
        pixels = sum(image.shape[0] * image.shape[1] for image in self.images)
        self.tokens = len(text.text.encode()) / 2 + pixels / 750
        return json.loads(text.text)

    def refusal(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error
        return result.content[0].text


@pytest.fixture
def connect():
    with ExitStack() as stack:
        portal = stack.enter_context(from_thread.start_blocking_portal())

        def to(server):
            client = portal.wrap_async_context_manager(mcp.Client(server))
            return Planner(portal, stack.enter_context(client))

        yield to


@pytest.fixture
def serve(connect, store):
    """Connects to a server in this process, which starts far sooner than memctl."""
    with ExitStack() as stack:

        def start(tokens=2000, images=2, ns=None, read=(), **settings):
            config = Config(**{'text_model': 'none', 'image_model': 'none', **settings})
            session = stack.enter_context(closing(StoreSession(str(store), config, ns, read)))
            return connect(tools.server(session, ReplyBudget(tokens, images), read_only=False))

        yield start


def test_memctl_serves_over_stdio_within_its_flags(connect, memory, store):
    for ns in ('mine', 'site', 'secret'):
        memory.remember(f'Pallet in {ns} ' + 'again ' * 500, ns=ns, image=scenery(1))
    flags = '--read-only --namespace mine --also-read site --max-tokens 600 --max-images 0'
    flags += ' --set text_model=none --set image_model=none'
    words = ['-m', 'memory_node.cli', 'mcp', '--store', str(store), *flags.split()]
    llm = connect(mcp.StdioServerParameters(command=sys.executable, args=words))
    assert llm.tools().keys() == {
        'recall',
        'locate',
        'ask',
        'state',
        'situation',
        'story',
        'lesson',
    }
    reply = llm('recall', text='pallet')
    assert {episode['namespace'] for episode in reply['episodes']} == {'mine', 'site'}
    assert llm.tokens <= 600 and reply['cut'] == {'images': 2, 'texts': 2}
    assert 'remember' in llm.refusal('remember', text='No')
    assert len(memory) == 3


def test_the_released_tools_keep_their_arguments(serve):
    offered = serve().tools()
    assert {name: ' '.join(t.input_schema['properties']) for name, t in offered.items()} == {
        'recall': 'text near radius since until kinds subject outcome order k',
        'locate': 'text here near radius at k',
        'ask': 'question here k',
        'state': 'subject at',
        'situation': 'at',
        'story': 'since until',
        'lesson': 'subject',
        'remember': 'text subject state valid_for outcome reasoning position importance key',
    }
    assert [name for name, t in offered.items() if not t.annotations.read_only_hint] == ['remember']


def test_the_robots_story_fits_the_smallest_budget(serve, open_memory):
    with open_memory(use_sim_time=True) as memory:
        for t in range(21):
            engine_of(memory).writer.add_pose(t + 1, Pose(t / 2, 0), None)
            memory.remember(f'Missed {t} ' * 30, subject='dock', outcome='failed', stamp=t + 1)
    llm = serve(tokens=MIN_TOKENS, use_sim_time=True)
    story = llm('story', since='10s')
    assert (story['metres'], story['incidents']) == (5, 11) and llm.tokens <= MIN_TOKENS
    assert llm('situation', at=11)['position'] == {'x': 5, 'y': 0, 'frame': 'map', 'yaw': 0}
    assert llm('situation', at=-50)['verdict'] == llm('story', until=-50)['verdict'] == 'none'


def test_what_is_remembered_is_found_by_words_place_and_time(serve):
    llm = serve()
    here = {'x': 30, 'y': 39}
    stored = llm('remember', text='Pallet across the aisle', position=here, key='one')
    assert llm('remember', text='Pallet across the aisle', key='one') == stored
    llm('remember', text='Pallet in the yard', position={'latitude': 52.1, 'longitude': 4.3})
    (found,) = llm('recall', text='pallet', near=here, radius=2, since='1h')['episodes']
    assert found['id'] == stored['id']
    again = llm('recall', near=found['position'], since=found['time'])
    assert [episode['id'] for episode in again['episodes']] == [stored['id']]
    outside = llm('recall', near={'latitude': 52.1, 'longitude': 4.3})
    assert outside['episodes'][0]['text'] == 'Pallet in the yard'
    asked = llm('ask', question='What happened within 3 m of here?', here=here)
    assert (asked['verdict'], asked['count']) == ('found', 1) and 'recall' in asked['understood']
    assert llm('recall', text='pallet', until='1h')['verdict'] == 'none'
    absent = llm('recall', text='giraffe')
    assert absent['verdict'] == 'none' and 'episodes' not in absent


def test_a_located_thing_comes_with_its_goal_and_its_best_frame(serve, open_memory):
    with open_memory() as memory:
        frame = memory.remember(image=scenery(1))
        seen = {'links': [('evidence', frame)], 'attributes': {'box': '0 0 0.5 0.5'}}
        mug = add_object(memory, 'mug', 0, 1, labels='mug', pose=Pose(0, 0), **seen)
        add_object(memory, 'kite', labels='kite', target=None, pose=Pose(5, 6))
        engine_of(memory).writer.add_pose(memory.get(frame).stamp, Pose(0, 0), None)
    llm = serve()
    reply = llm('locate', text='mug', here={'x': 0, 'y': -1})
    assert reply['goal'] == {'x': 0, 'y': 0, 'frame': 'map', 'yaw': 1.57}
    assert (reply['episodes'][0]['position']['y'], reply['images']) == (1, [mug])
    (kite,) = llm('locate', text='kite')['episodes']
    assert kite['seen_from']['x'] == 5 and 'position' not in kite


def test_a_write_is_read_back_however_slowly_the_reader_catches_up(serve, monkeypatch):
    llm = serve()
    llm('remember', text='The door is open', subject='door', state='open')
    assert llm('state', subject='door')['value'] == 'open'
    monkeypatch.setattr('memory_node.storage.store.Store.version', lambda store: (0, 0))
    assert llm('state', subject='door')['value'] == 'open'
    llm('remember', text='The door is shut', subject='door', state='shut')
    assert llm('state', subject='door')['value'] == 'shut'


def test_time_runs_again_when_a_store_made_from_a_bag_goes_live(serve, open_memory):
    with open_memory(use_sim_time=True) as memory:
        memory.remember(subject='lift', state='broken', stamp=1e9, valid_for=60)
    llm = serve()
    assert llm('state', subject='lift')['value'] == 'broken'
    open_memory().remember('Switched on', stamp=1e9 + 1)
    assert llm('state', subject='lift')['value'] == 'unknown'


def test_a_state_is_found_lapsed_or_never_reported(serve, memory):
    memory.remember(subject='lift', state='broken', stamp=1e9, valid_for=60)
    llm = serve()
    lapsed = llm('state', subject='lift')
    assert (lapsed['verdict'], lapsed['value'], lapsed['previous']) == (
        'uncertain',
        'unknown',
        'broken',
    )
    assert llm('state', subject='lift', at=1e9 + 5)['value'] == 'broken'
    assert llm('state', subject='gate')['verdict'] == 'none'


def test_an_evicted_failure_or_report_is_uncertain(serve, open_memory):
    memory = open_memory(disk_budget_mb=1, eviction='oldest')
    memory.remember('dock failed', subject='dock', outcome='failed', stamp=1e9)
    memory.remember(subject='lift', state='broken', stamp=1e9)
    memory.remember(subject='lift', state='working', stamp=1e9 + 60)
    for _ in range(20):
        memory.remember(kind='frame', attachments={'a': bytes(50_000)})
    llm = serve()
    assert llm('lesson', subject='dock')['verdict'] == 'uncertain'
    assert llm('state', subject='lift', at=1e9 + 5)['verdict'] == 'uncertain'
    assert llm('state', subject='gate')['verdict'] == 'none'


def test_a_lesson_keeps_its_fix_and_never_half_a_procedure(serve, memory):
    told = ['Docking failed: lost marker'] * 4 + ['Docked after backing up and slowing down']
    for at, text in enumerate(told):
        outcome = 'failed' if 'failed' in text else 'succeeded'
        memory.remember(text, subject='dock', outcome=outcome, stamp=1.7e9 + at, pinned=True)
    memory.consolidate()
    llm = serve()
    whole = llm('lesson', subject='dock')
    assert [e['role'] for e in whole['episodes']] == ['fix', 'failure', 'tried', 'tried', 'tried']
    assert whole['procedure']['steps'] == ['backing up', 'slowing down'] and 'cut' not in whole
    asked = llm('ask', question='What worked when docking last failed?')
    assert asked['procedure'] == whole['procedure']
    short = serve(tokens=MIN_TOKENS + 50)('lesson', subject='dock')
    assert short['episodes'][0]['role'] == 'fix' and short['cut']['episodes'] >= 3
    assert short['procedure'] == whole['procedure']
    memory.approve(whole['procedure']['id'], 'automatic', bounds={'where': 'indoors ' * 200})
    assert serve(tokens=MIN_TOKENS)('lesson', subject='dock')['cut']['procedure'] == 1
    assert llm('lesson', subject='lift')['verdict'] == 'none'


def test_keyframes_come_as_small_images_in_the_order_named(serve, memory):
    views = {
        memory.remember('Spill', image=scenery(n, (960, 1280)), stamp=1.7e9 + n): n
        for n in range(3)
    }
    llm = serve()
    reply = llm('recall', text='spill', order='latest')
    assert [views[id] for id in reply['images']] == [2, 1] and reply['cut'] == {'images': 1}
    for id, image in zip(reply['images'], llm.images, strict=True):
        assert abs(image.astype(int) - scenery(views[id], (288, 384))).mean() < 6


@pytest.mark.parametrize('filler', ['word ', '倉庫', '\x01"', '🤖'])
def test_no_reply_is_over_its_budget_and_each_says_what_was_cut(serve, memory, filler):
    long, name = filler * 400, (filler * 50)[:50]
    fields = {'reasoning': long, 'subject': 'gate', 'state': name, 'labels': [name]}
    pose = Pose(1, 2, frame=name)
    memory.remember_many(
        [{'text': f'Crate {long}', 'image': scenery(0), 'pose': pose, **fields}] * 12
    )
    for tokens in (MIN_TOKENS, 700, 3000):
        llm = serve(tokens=tokens)
        reply = llm('recall', text='crate', k=12)
        assert llm.tokens <= tokens and (reply['verdict'], reply['count']) == ('found', 12)
        assert len(reply.get('episodes', [])) + reply['cut'].get('episodes', 0) == 12
        assert len(llm.images) + reply['cut']['images'] == 12
        assert llm('state', subject='gate')['verdict'] == 'found' and llm.tokens <= tokens
        assert llm('ask', question=f'Where is the {name * 3}?')['verdict'] and llm.tokens <= tokens
    assert reply['episodes'][0]['text'].endswith('…') and reply['cut']['texts']


def test_the_robots_own_position_is_sent_though_it_has_no_id(serve, memory):
    memory.remember('a crate', pose=Pose(1, 2))
    llm = serve()
    reply = llm('ask', question='Where are you?')
    assert reply['verdict'] == 'found' and '(1.0, 2.0)' in reply['summary']
    assert llm('ask', question='Where is the 🔑?')['verdict'] == 'uncertain'


def test_a_namespace_limits_every_tool(serve, open_memory):
    with open_memory() as memory:
        memory.remember('Vault jammed', subject='vault', outcome='failed', ns='secret')
        memory.remember(subject='vault', state='open', ns='secret', geo=Geo(1, 2))
        memory.remember(subject='gate', state='shut', ns='site')
    llm = serve(ns='mine', read=['site'])
    assert llm('recall', text='vault')['verdict'] == 'none'
    assert llm('ask', question='Is the vault open?')['verdict'] == 'none'
    assert llm('state', subject='vault')['verdict'] == 'none'
    assert llm('lesson', subject='vault')['verdict'] == 'none'
    assert llm('state', subject='gate')['value'] == 'shut'
    stored = llm('remember', text='Mine')
    assert open_memory().get(stored['id']).ns == 'mine'


def test_calls_at_once_all_succeed(serve):
    llm = serve()
    llm('remember', text='Box')

    def work(n):
        return llm('remember', text=f'Box {n}') if n % 2 else llm('recall', text='box')

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(12)))
    assert llm('recall', text='box')['count'] == 7


def test_a_bad_call_names_its_cause_and_leaves_no_store(serve, store):
    llm = serve()
    assert str(store) in llm.refusal('recall', text='pallet')
    assert 'importance' in llm.refusal('remember', text='Spill', importance=7)
    assert 'ns' in llm.refusal('remember', text='Spill', ns='other')
    assert not store.exists()
    llm('remember', text='Spill')
    assert 'location' in llm.refusal('recall', text='spill', location='dock')
    assert 'not a time' in llm.refusal('recall', since='whenever')
    assert 'no place is named' in llm.refusal('recall', near='narnia')
    assert 'empty' in llm.refusal('recall')
    assert llm('recall', text='spill')['verdict'] == 'found'


@pytest.mark.parametrize(
    ('flags', 'cause'),
    [
        (['--max-tokens', '10'], '--max-tokens'),
        (['--max-images', '-1'], '--max-images'),
        (['--also-read', 'site'], 'needs --namespace'),
        (['--namespace', 'a', '--namespace', 'b'], 'one --namespace'),
        (['--namespace', ''], 'name of a namespace'),
    ],
)
def test_bad_flags_are_refused_before_serving(memctl, flags, cause):
    status, out, err = memctl('mcp', *flags)
    assert (status, out) == (1, '') and cause in err


def test_without_the_sdk_the_error_says_what_to_install(memctl, monkeypatch):
    monkeypatch.delattr('memory_node.cli.mcp_tools')
    monkeypatch.delitem(sys.modules, 'memory_node.cli.mcp_tools')
    monkeypatch.setitem(sys.modules, 'mcp.server', None)
    status, _, err = memctl('mcp')
    assert status == 1 and 'pip install "mcp' in err and err.count('\n') == 1
