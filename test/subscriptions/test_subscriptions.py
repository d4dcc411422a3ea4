import math
import shutil

import numpy as np
import pytest
from rows import row_of
from tracked import add_change, add_object, add_unnamed, revise

from memory_node import Geo, Pose
from memory_node.errors import InvalidInputError, LimitError, NotFoundError, StoreError
from memory_node.memory import engine_of
from memory_node.query import StandingQuery
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.subscriptions import mailbox
from memory_node.subscriptions.registry import MAX_SUBSCRIPTIONS, SubscriptionRegistry

query = StandingQuery.of


def watch(memory, *text, **conditions):
    book = SubscriptionRegistry(engine_of(memory))
    if text or conditions:
        book.subscribe('q', query(*text, **conditions))
    return book


def drain(book, name='q'):
    notifications = []
    while offered := book.peek(name):
        assert book.acknowledge(name, offered[0])
        notifications.append(offered[1])
    return notifications


def texts(book, name='q'):
    return [episode.text for news in drain(book, name) for episode in news.episodes]


def flood(memory, count=150):
    for n in range(count):
        memory.remember(f'pallet {n}', attachments={'scan': bytes(100_000)}, durable=False)
    memory.flush()
    assert len(memory) < count


@pytest.fixture(params=[1e-9, 1e9], ids=['as in a large store', 'as in a small store'])
def either_way(request, monkeypatch):
    monkeypatch.setattr('memory_node.engine.snapshot._INDEXING_COST', request.param)


def test_every_condition_must_hold(memory, either_way):
    memory.remember('pallet from before', kind='event', ns='site', pose=Pose(0, 0), importance=1)
    conditions = {'kinds': 'event', 'namespaces': 'site', 'near': Pose(0, 0), 'radius': 2}
    book = watch(memory, 'pallet', min_importance=0.7, **conditions)
    fits = {'text': 'two pallets', 'kind': 'event', 'ns': 'site', 'pose': Pose(1, 1)}
    for change in [
        {'text': 'a forklift'},
        {'text': 'no pallet here'},
        {'kind': 'note'},
        {'ns': 'sim'},
        {'importance': 0.69},
        {'pose': Pose(3, 0)},
        {'pose': Pose(1, 1, map_id='upstairs')},
        {'pose': None},
        {},
    ]:
        last = memory.remember(**fits | {'importance': 0.7} | change)
    assert [e.id for news in drain(book) for e in news.episodes] == [last]


@pytest.mark.parametrize(('own', 'told'), [('site', ['default']), ('sim/run4', ['sim'])])
def test_without_namespaces_simulation_and_reality_stay_apart(open_memory, own, told):
    memory = open_memory(ns=own)
    book = watch(memory, '')
    for ns in ('default', 'sim'):
        memory.remember(ns, ns=ns)
    assert texts(book) == told


@pytest.mark.parametrize('near', ['dock', Pose(5, 5), Geo(48.0, 11.0)])
def test_an_area_survives_a_restart(open_memory, near):
    memory = open_memory()
    memory.remember(kind='place', subject='dock', pose=Pose(5, 5))
    book = watch(memory, near=near)
    version = book.mailbox('q').version
    book.close()
    memory.close()
    memory = open_memory()
    book = watch(memory)
    memory.remember('far', pose=Pose(50, 5), geo=Geo(49, 11))
    memory.remember('close', pose=Pose(6, 5), geo=Geo(48, 11))
    assert book.subscribe('q', query(near=near)).version == version
    assert texts(book) == ['close']


def test_news_is_by_arrival_and_each_episode_is_told_once(memory, either_way):
    book = watch(memory, 'spill')
    first = memory.remember('spill today')
    later = memory.remember('something wet')
    memory.remember('spill of last year', stamp=1_000_000)
    book.update(0)
    memory.amend(later, labels=['spill'])
    assert texts(book) == ['spill today', 'spill of last year', 'something wet']
    memory.amend(first, reasoning='a drum leaks')
    assert not drain(book)


def test_a_keyframe_matches_once_it_is_tagged(memory, either_way):
    book, core = watch(memory, 'forklifts'), engine_of(memory)
    frame = memory.remember(kind='observation', image=np.zeros((8, 8, 3), np.uint8))
    assert not drain(book)
    slot, vector = row_of(memory, frame).handle, np.ones(4, np.float32) / 2
    core.writer._changes.embed(slot, {'eyes': vector}, 'image', {'tags': ['forklift']})
    assert [e.id for news in drain(book) for e in news.episodes] == [frame]


def test_a_summary_of_old_episodes_is_news_only_to_those_who_ask(memory):
    book = watch(memory, 'spill')
    book.subscribe('summaries', query(kinds='summary'))
    memory.remember('spill', kind='summary')
    assert (texts(book), texts(book, 'summaries')) == ([], ['spill'])


def test_an_offer_stands_until_its_own_receipt_comes(memory):
    book = watch(memory, 'spill')
    memory.remember('spill 1')
    receipt, news = book.peek('q')
    memory.remember('spill 2')
    assert not book.acknowledge('q', receipt + 1)
    assert book.peek('q')[0] == receipt and book.peek('q')[1].episodes == news.episodes
    assert book.acknowledge('q', receipt) and not book.acknowledge('q', receipt)
    assert texts(book) == ['spill 2']


@pytest.mark.parametrize('delivered', [3, 1200])
def test_what_was_stored_or_amended_while_nobody_watched_is_caught_up(open_memory, delivered):
    memory = open_memory()
    book = watch(memory, 'spill')
    ids = memory.remember_many([{'text': 'spill'}] * delivered)
    assert len(texts(book)) == delivered
    wet = memory.remember('something wet')
    memory.remember('spill that waits')
    book.close()
    memory.forget(ids[0])
    memory.remember('old spill in a reused slot', stamp=5)
    memory.amend(wet, labels=['spill'])
    memory.close()
    book = watch(open_memory())
    (news,) = drain(book)
    told = [episode.text for episode in news.episodes]
    assert told == ['spill that waits', 'old spill in a reused slot', 'something wet']
    assert news.complete


def test_a_crash_repeats_only_what_was_delivered_since_the_last_save(open_memory, store, tmp_path):
    memory = open_memory()
    book = watch(memory, 'spill')
    memory.remember('spill 1')
    assert texts(book) == ['spill 1']
    book.update(math.inf)
    memory.remember('spill 2')
    assert texts(book) == ['spill 2']
    memory.remember('spill 3')
    crashed = shutil.copytree(store, tmp_path / 'crashed')
    assert texts(watch(open_memory(path=crashed))) == ['spill 2', 'spill 3']


def test_matching_and_delivering_write_nothing_between_saves(memory):
    book, queue = watch(memory, 'spill'), engine_of(memory)._store.queue
    memory.remember_many([{'text': 'spill'}] * 500)
    book.update(0)
    assert len(texts(book)) == 500
    book.update(0)
    assert not queue.size
    book.update(math.inf)
    assert 0 < queue.size < 500
    memory.flush()
    book.update(math.inf)
    assert not queue.size


def test_evicted_matches_are_counted_even_if_they_left_between_two_looks(open_memory, either_way):
    memory = open_memory(disk_budget_mb=16)
    book = watch(memory, 'pallet')
    book.subscribe('other', query('spill'))
    flood(memory)
    first, *rest = drain(book)
    assert (first.missed, first.complete) == (150 - len(memory), False)
    assert sum(len(news.episodes) for news in (first, *rest)) == len(memory)
    assert all(news.complete for news in rest) and not drain(book, 'other')


def test_eviction_while_nobody_watched_is_told_once(open_memory):
    memory = open_memory(disk_budget_mb=16)
    watch(memory, 'spill').close()
    flood(memory)
    book = watch(memory)
    assert [(news.episodes, news.missed, news.complete) for news in drain(book)] == [([], 0, False)]
    book.close()
    assert not drain(watch(memory))


def test_what_is_forgotten_or_moved_away_is_counted_and_not_told(memory):
    book = watch(memory, namespaces='site')
    gone, moved, _ = (memory.remember(text, ns='site') for text in ('a', 'b', 'c'))
    book.peek('q')
    memory.forget(gone)
    memory.amend(moved, ns='private')
    (news,) = drain(book)
    assert ([e.text for e in news.episodes], news.missed) == (['c'], 2)


def test_a_full_queue_loses_its_oldest_and_says_so(memory, monkeypatch):
    monkeypatch.setattr(mailbox, 'MAX_WAITING', 3)
    book = watch(memory, 'spill')
    memory.remember_many([{'text': f'spill {n}'} for n in range(5)])
    (news,) = drain(book)
    assert ([e.text[-1] for e in news.episodes], news.missed) == (['2', '3', '4'], 2)


def test_a_replacement_keeps_what_fits_it_and_counts_the_rest(memory):
    book = watch(memory, 'spill')
    version = book.mailbox('q').version
    for text in ('oil spill', 'water spill', 'oil drum'):
        memory.remember(text)
    assert book.subscribe('q', query('oil')).version != version
    memory.remember('oil leak')
    (news,) = drain(book)
    assert ([e.text for e in news.episodes], news.missed) == (['oil spill', 'oil leak'], 1)


def test_the_number_is_bounded_and_removal_leaves_nothing_in_the_store(memory):
    book, store = watch(memory), engine_of(memory)._store
    names = [f'q{n}' for n in range(MAX_SUBSCRIPTIONS)]
    for name in names:
        book.subscribe(name, query())
    with pytest.raises(LimitError, match='unsubscribe one of q0, '):
        book.subscribe('more', query())
    book.subscribe('q0', query('replaced'))
    for name in names:
        book.unsubscribe(name)
    with pytest.raises(NotFoundError, match="'q0'"):
        book.unsubscribe('q0')
    memory.flush()
    assert not watch(memory).mailboxes
    assert not [key for key, _ in store.scan(Table.META) if b'q0' in key]


@pytest.mark.parametrize('key', ['subscriptions', ['subscriptions', 'q', 'state']])
def test_damage_is_told(memory, key):
    watch(memory, 'spill').close()
    memory.remember('spill')
    environment = engine_of(memory)._store._environment
    with environment.writing() as txn:
        txn.put(values.pack(key) + b'\0\0', b'scribble', db=environment.tables[Table.META])
    book = watch(memory)
    if key == 'subscriptions':
        assert 'damaged' in book.problem
    else:
        assert [news.complete for news in drain(book)] == [False]


@pytest.mark.parametrize(
    ('name', 'conditions', 'cause'),
    [
        ('', {}, 'name'),
        ('a/b', {}, 'name'),
        ('a__b', {}, 'name'),
        ('a\n', {}, 'name'),
        ('a' * 65, {}, 'limit is 64'),
        ('q', {'text': '?!'}, 'no word'),
        ('q', {'min_importance': math.nan}, 'min_importance'),
        ('q', {'radius': 1}, 'needs near'),
        ('q', {'near': Pose(0, 0, frame='odom')}, 'no odometry'),
        ('q', {'kind': 'event'}, "did you mean 'kinds'"),
    ],
)
def test_bad_input_is_refused_by_name(memory, name, conditions, cause):
    book = watch(memory)
    with pytest.raises(InvalidInputError, match=cause):
        book.subscribe(name, query(**conditions))
    assert not book.mailboxes


def test_a_read_only_store_takes_no_subscription(open_memory):
    open_memory().close()
    with pytest.raises(StoreError, match='read-only'):
        watch(open_memory(read_only=True), 'spill')


def test_changes_match_any_query_and_objects_only_one_that_names_their_kind(open_memory):
    memory = open_memory()
    book = watch(memory, 'mug')
    for kind in ('object', 'change'):
        book.subscribe(kind, query(kinds=[kind]))
    mug, unnamed = add_object(memory, 'mug'), add_unnamed(memory)
    own, moved = memory.remember('A mug', kind='object'), add_change(memory, mug, 'moved')
    book.close()
    memory.close()

    def ids(name):
        return [episode.id for news in drain(book, name) for episode in news.episodes]

    memory = open_memory()
    book = watch(memory)
    assert (ids('q'), ids('change'), ids('object')) == ([own, moved], [moved], [mug, own])
    revise(memory, mug, seen_count=2)
    revise(memory, unnamed, subject='kettle', confidence=0.9)
    doubtful = add_object(memory, 'cat', tentative=True)
    assert (ids('q'), ids('object')) == ([], [unnamed])
    revise(memory, doubtful, seen_count=3)
    assert ids('object') == [doubtful]
