from memory_node import Pose


def test_a_peers_episodes_are_not_this_robots_story(fleet):
    a, b = fleet.robot('a'), fleet.robot('b')
    a.remember(kind='place', subject='bay', pose=Pose(0, 0))
    a.remember('Hit the dock', subject='dock', outcome='failed', pose=Pose(0, 0))
    a.remember('Bump', kind='event', labels=['impact'])
    fleet.run(8)
    assert len(b) == 3
    theirs, ours = a.story(), b.story()
    assert (theirs.incident_count, theirs.impact_count, theirs.visits) == (1, 1, {'bay': 1})
    assert (ours.since, ours.incidents, ours.impacts, ours.unvisited) == (None, [], [], ['bay'])
    assert (b.situation().pose, b.situation().last_action) == (None, None)
