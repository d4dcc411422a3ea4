import time

import pytest
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import BatteryState
from waiting import until

from memory_node import InvalidInputError, NotFoundError, Pose, UnavailableError, msg
from memory_node.ros.component import LATCHED


def fail_and_fix(memory, times=3, **fields):
    for n in range(times):
        began = time.time() - 5000 * (times - n)
        dock = {'subject': 'dock', **fields}
        memory.remember('Docking failed: lost marker', outcome='failed', stamp=began, **dock)
        memory.remember('Docked after backing up', outcome='succeeded', stamp=began + 20, **dock)


def stand_at(peer, publisher, x):
    message = PoseStamped()
    message.header.frame_id, message.header.stamp = 'map', peer.node.get_clock().now().to_msg()
    message.pose.position.x = x
    publisher.publish(message)


def test_a_planner_consolidates_judges_and_is_approved(start_node, client):
    start_node(allow_approvals=True)
    fail_and_fix(client)
    done = client.consolidate()
    (procedure,) = client.procedures('dock', failure='lost marker')
    assert (done.procedures, done.concluded, done.finished) == (1, [procedure.id], True)
    assert (procedure.level, procedure.steps) == ('suggested', ['backing up'])
    with pytest.raises(InvalidInputError, match='bounds'):
        client.approve(procedure.id, 'automatic')
    approved = client.approve(procedure.id, 'automatic', bounds={'speed': '0.2'})
    assert (approved.level, approved.bounds) == ('automatic', {'speed': '0.2'})
    assert client.lesson('dock').procedure == approved
    note = client.remember('the ramp is dry')
    before = client.recall('ramp').hits[0].reliability
    client.feedback(note, helped=False)
    assert client.recall('ramp').hits[0].reliability < before


def test_approvals_are_off_by_default_and_forget_can_be(start_node, client):
    start_node(allow_forget=False)
    note = client.remember('kept')
    with pytest.raises(UnavailableError, match='allow_approvals'):
        client.approve(note, 'approved')
    with pytest.raises(UnavailableError, match='allow_forget'):
        client.forget(note)
    assert client.get(note).text == 'kept'


def test_a_scoped_client_stays_in_its_namespaces(start_node, client):
    start_node()
    site, other = (client.remember('a crate', ns=ns) for ns in ('site', 'other'))
    with client.scoped('task', read='site') as task:
        own = task.remember('a crate')
    assert {hit.episode.id for hit in task.recall('crate').hits} == {site, own}
    assert task.ask('How many crates did I see?').count == 2
    assert task.get(site).ns == 'site'
    for call, id in ((task.get, other), (task.context, other), (task.forget, site)):
        with pytest.raises(NotFoundError):
            call(id)
    with pytest.raises(NotFoundError):
        task.amend(site, labels='x')
    task.amend(own, labels='x')
    assert client.get(own).labels == ('x',)


def test_reminders_follow_the_robot_and_come_only_on_change(start_node, client, peer):
    start_node()
    fail_and_fix(client, 2, pose=Pose(40, 0))
    heard = []
    peer.node.create_subscription(msg.Reminders, '/memory_node/reminders', heard.append, LATCHED)
    poses = peer.publisher(PoseStamped, '/pose')
    until(lambda: heard)
    until(lambda: stand_at(peer, poses, 40.0) or heard[-1].hits)
    assert client.reminders(Pose(40, 0)).summary == heard[-1].summary
    until(lambda: stand_at(peer, poses, 0.0) or not heard[-1].hits)
    nothing, failed = 'Nothing to note.', 'dock failed here twice this week.'
    assert [one.summary for one in heard] == [nothing, failed, nothing]


def test_an_idle_robot_sleeps(start_node, client, peer):
    start_node(sleep_after=0.5)
    fail_and_fix(client)
    until(lambda: client.procedures() and int(peer.values('sleep').get('cycles', 0)))


def test_a_charging_robot_sleeps_at_once(start_node, client, peer):
    start_node(sleep_after=3600.0)
    fail_and_fix(client)
    battery = peer.publisher(BatteryState, '/battery')
    assert client.procedures() == []
    charging = BatteryState(percentage=0.5, power_supply_status=1)
    until(lambda: battery.publish(charging) or client.procedures())
