"""`~/situation` and `~/story`."""

from dataclasses import replace

from memory_node import Geo, Pose, srv
from memory_node.memory import engine_of

STILL = {'use_sim_time': True, 'map_id': 'ground'}


def test_the_client_gets_what_the_python_calls_return(open_memory, start_node, client, peer):
    with open_memory(**STILL) as memory:
        writer = engine_of(memory).writer
        for t in range(1, 42):
            writer.add_pose(t, Pose(min(t, 21) / 2, 0), Geo(48, 11, 500))
            writer.add_battery('/battery', t, 1 - t / 64, False)
        for name, x in (('bay', 10), ('attic', 50)):
            memory.remember(kind='place', subject=name, pose=Pose(x, 0), extent=2, stamp=1)
        memory.remember(subject='undock', outcome='succeeded', stamp=1, last_seen=4)
        memory.remember(subject='dock', outcome='failed', stamp=20, last_seen=40)
        memory.remember('Bump', kind='event', labels=['impact'], stamp=30)
        memory.remember(subject='gate', state='blocked', stamp=31)
    start_node(**STILL)
    local = open_memory(read_only=True, **STILL)

    story, wanted = client.story(), local.story()
    assert replace(story, stays=[]) == replace(wanted, stays=[])
    assert [(stay.place, round(stay.since), stay.ongoing) for stay in story.stays] == [
        ('bay', 16, True)
    ]
    assert (story.distance, story.impact_count, story.unvisited) == (10, 1, ['attic'])
    then = client.situation(32)
    assert (then.pose, then.geo) == (Pose(10.5, 0, map_id='ground'), Geo(48, 11, 500))
    assert (then.place, then.battery, then.charging) == ('bay', 0.5, False)
    assert (then.doing[0].subject, then.last_action.subject) == ('dock', 'undock')
    nothing = client.situation(-100)
    assert (nothing.pose, nothing.battery, nothing.charging, nothing.last_action) == (None,) * 4
    assert client.story(since=100).since is None
    assert peer.call(srv.Story, 'story').summary == wanted.summary
