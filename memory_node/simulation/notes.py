"""What the robot's planner says along the patrol."""

from collections.abc import Iterator

from memory_node.simulation import messages, script

TOPIC = '/notes'
NOTES = (
    (script.SETS_OFF, 'Starting the night patrol of the warehouse'),
    (script.TURNS_BACK, 'The north corridor is blocked; going round by the south corridor'),
    (script.AT_FORKLIFT, 'Oil spill on the floor at the loading bay; maintenance has been told'),
    (script.CORRIDOR_CLEAR, 'The north corridor is clear again'),
    (script.DOCKING_FAILED, 'Docking failed: came in too fast and missed the contacts'),
    (script.DOCKED, 'Docking succeeded after backing off and approaching slowly'),
)


def stream() -> Iterator[script.Entry]:
    """Yield the notes."""
    return (script.Entry(time, TOPIC, messages.string(text)) for time, text in NOTES)
