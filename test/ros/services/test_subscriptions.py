import asyncio

import pytest
from waiting import until

from memory_node import Pose, msg, srv
from memory_node.errors import InvalidInputError, NotFoundError, UnavailableError
from memory_node.query import StandingQuery
from memory_node.ros.client import AsyncMemoryClient, MemoryClient
from memory_node.ros.conversions.calls import query_of, subscribe_request


def texts(subscription, count):
    told = []
    while len(told) < count:
        news = subscription.receive(60)
        assert news.complete
        told += [episode.text for episode in news.episodes]
    return told


def test_a_request_at_its_defaults_is_the_python_call_at_its_defaults():
    assert subscribe_request('q', StandingQuery.of()) == srv.Subscribe.Request(name='q')
    full = StandingQuery.of(
        'spill', kinds='event', namespaces=['a', 'b'], min_importance=1, near=Pose(1, 2), radius=0
    )
    for query in (StandingQuery.of(), full):
        assert query_of(subscribe_request('q', query)) == query


def test_a_subscriber_catches_up_across_its_own_restart_and_a_kill(start_node, client, open_memory):
    node = start_node()
    client.remember('spill from before')
    with MemoryClient(timeout=60) as planner:
        with planner.subscribe('spills', 'spill') as spills:
            assert spills.receive(0.1) is None
            client.remember('spill 1')
            client.remember('pallet')
            assert texts(spills, 1) == ['spill 1']
        client.remember('spill 2')
        with pytest.raises(ZeroDivisionError), planner.subscribe('spills', 'spill') as spills:
            assert texts(spills, 1) == ['spill 2']
            raise ZeroDivisionError
    away = [f'spill {n}' for n in range(3, 50)]
    for text in away:
        client.remember(text, durable=False)
    client.flush()

    spills = client.subscribe('spills', 'spill')
    assert texts(spills, 48) == ['spill 2', *away]
    node.process.kill()
    node.process.wait()
    with open_memory() as memory:
        memory.remember('old spill, stored while the node was down', stamp=5)
    start_node(wait=False)
    told = texts(spills, 1)
    client.remember('spill 50')
    while 'spill 50' not in told:
        told += texts(spills, 1)
    # The node may not have saved that another process was given 'spill 1'.
    assert [text for text in told if text != 'spill 1'] == [
        'old spill, stored while the node was down',
        'spill 50',
    ]


def test_a_clean_restart_repeats_nothing_and_tells_of_what_was_evicted(start_node, client):
    node = start_node(disk_budget_mb=8)
    with client.subscribe('all') as everything:
        client.remember('delivered')
        assert texts(everything, 1) == ['delivered']
    ids = [client.remember('scan', attachments={'raw': bytes(400_000)}) for _ in range(20)]
    assert node.stop() == 0
    start_node()
    with MemoryClient(timeout=60) as planner:
        news = planner.subscribe('all').receive(60)
    assert news.missed > 0 and not news.complete
    assert news.missed + len(news.episodes) == len(ids)
    assert {episode.id for episode in news.episodes} < set(ids)


def test_an_old_episode_from_another_robot_is_news(start_node, client, open_memory, tmp_path):
    with open_memory(path=tmp_path / 'other.mem') as other:
        old = other.remember('spill of last year', stamp=1_000_000, importance=0.9)
    start_node(sync_topic='/fleet')
    spills = client.subscribe('spills', 'spill')
    other_store = str(tmp_path / 'other.mem')
    start_node('-r', '__ns:=/other', wait=False, store=other_store, sync_topic='/fleet')
    assert [(e.id, e.stamp) for e in spills.receive(60).episodes] == [(old, 1_000_000)]


def test_any_ros_node_can_subscribe(start_node, client, peer):
    start_node()
    heard, unasked = [], []
    reply = peer.call(srv.Subscribe, 'subscribe', name='all')
    assert (reply.error_code, reply.topic) == (0, '/memory_node/notifications/all')
    easy = peer.call(srv.Subscribe, 'subscribe', name='easy', needs_acknowledgement=False)
    client.remember('first')
    until(lambda: peer.values('subscriptions').get('all') == 'waiting 1, missed 0, listeners 0')
    peer.node.create_subscription(msg.Notification, reply.topic, heard.append, 10)
    peer.node.create_subscription(msg.Notification, easy.topic, unasked.append, 10)
    until(lambda: heard and unasked)
    client.remember('second')
    until(lambda: heard[-1].waiting)  # Sent again, for want of a receipt
    assert {(one.receipt, one.episodes[0].text) for one in heard} == {(heard[0].receipt, 'first')}
    done = peer.call(srv.Acknowledge, 'acknowledge', name='all', receipt=heard[0].receipt)
    assert (done.version, done.waiting) == (reply.version, 1)
    until(lambda: heard[-1].episodes[0].text == 'second' and len(unasked) > 1)
    assert [[e.text for e in one.episodes] for one in unasked] == [['first'], ['second']]

    assert not peer.call(srv.Unsubscribe, 'unsubscribe', name='all').error_code
    until(lambda: not peer.node.count_publishers(reply.topic))
    for kind, fields, code, cause in [
        (srv.Subscribe, {'name': '../x'}, msg.ErrorCode.INVALID_INPUT, 'name'),
        (srv.Subscribe, {'name': 'q', 'near_place': 'moon'}, msg.ErrorCode.NOT_FOUND, 'moon'),
        (srv.Acknowledge, {'name': 'all'}, msg.ErrorCode.NOT_FOUND, 'all'),
    ]:
        refusal = peer.call(kind, kind.__name__.lower(), **fields)
        assert refusal.error_code == code and cause in refusal.error_msg


def test_scopes_hold_and_a_wait_ends_when_its_subscription_does(start_node, client):
    start_node()
    site = client.scoped('site', read='shared')
    news = site.subscribe('news')
    for ns in ('sim', 'site', 'shared'):
        client.remember(ns, ns=ns)
    assert texts(news, 2) == ['site', 'shared']
    with pytest.raises(InvalidInputError, match="not 'sim'"):
        site.subscribe('wider', namespaces='sim')
    for call in (client.scoped('sim').subscribe, client.scoped('sim').unsubscribe):
        with pytest.raises(InvalidInputError, match='another name'):
            call('news')
    client.subscribe('news').close()
    client.remember('secret', ns='sim')
    with pytest.raises(NotFoundError, match='replaced'):
        news.receive(60)

    async def plan(planner):
        events = await planner.subscribe('events', kinds='event')
        with pytest.raises(asyncio.TimeoutError):  # A wait that is given up loses nothing.
            await asyncio.wait_for(events.receive(), 0.1)
        await planner.remember('bump', kind='event')
        with pytest.raises(NotFoundError, match='events'):
            async for notification in events:
                assert notification.episodes[0].text == 'bump'
                await planner.unsubscribe('events')
        return (await planner.subscribe('events', kinds='event')).receive()

    with AsyncMemoryClient(timeout=60) as planner:
        waiting = asyncio.run(plan(planner))
    with pytest.raises(UnavailableError, match='closed'):
        waiting.result(60)
