"""The lifecycle without Nav2. test/nav2/ has it under Nav2's own manager."""

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState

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
