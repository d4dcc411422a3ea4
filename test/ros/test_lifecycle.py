"""The lifecycle without Nav2. test/nav2/ has it under Nav2's own manager."""

import time
import warnings
from types import SimpleNamespace

import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState

from memory_node.ros import lifecycle

CONFIGURE, ACTIVATE = Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE


def change(peer, id=0, label=''):
    """Return whether a transition succeeded, and the state after it."""
    reply = peer.call(ChangeState, 'change_state', transition=Transition(id=id, label=label))
    return reply.success, peer.call(GetState, 'get_state').current_state.label


def test_an_illegal_transition_is_refused_and_changes_nothing(start_node, peer, client):
    node = start_node(autostart=False, wait=False)
    for id in (0, ACTIVATE, Transition.TRANSITION_ON_CONFIGURE_SUCCESS, 255):
        assert change(peer, id) == (False, 'unconfigured')
    assert change(peer, CONFIGURE, 'activate') == (False, 'unconfigured')  # The label counts.
    assert change(peer, label='configure') == (True, 'inactive')
    assert change(peer, ACTIVATE) == (True, 'active')
    for id in (CONFIGURE, ACTIVATE, Transition.TRANSITION_CLEANUP):
        assert change(peer, id) == (False, 'active')
    assert change(peer, label='sleep') == (False, 'active')
    assert "the transition 'sleep' is not allowed while the node is active" in node.log()
    assert client.remember('pallet')
    assert change(peer, label='shutdown') == (True, 'finalized')
    assert change(peer, CONFIGURE) == (False, 'finalized')


def service_that_drops(count):
    """Return a service that drops its first replies as rclpy does, and the replies it has sent."""
    sent, drops = [], iter(range(count))

    def send_response(response, header):
        if next(drops, None) is None:
            sent.append(response)
        else:
            time.sleep(0.01)
            warnings.warn('failed to send response (timeout)', RuntimeWarning, stacklevel=1)

    service = SimpleNamespace(send_response=send_response)
    lifecycle._resend_lost_replies(service)
    return service, sent


@pytest.mark.parametrize('drops', [0, 3])
def test_a_reply_that_dds_drops_is_sent_again(drops):
    service, sent = service_that_drops(drops)
    service.send_response('reply', None)
    assert sent == ['reply']


def test_a_reply_to_a_client_that_never_appears_is_given_up(monkeypatch):
    monkeypatch.setattr(lifecycle, '_RESEND_FOR', 0.05)
    service, sent = service_that_drops(1000)
    with pytest.warns(RuntimeWarning, match='failed to send response'):
        service.send_response('reply', None)
    assert not sent
