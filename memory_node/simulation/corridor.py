"""A sensor that tells whether the north corridor is blocked, and the rule that reads it."""

from collections.abc import Iterator

from memory_node.simulation import messages, script

TOPIC = '/north_corridor/blocked'
RATE = 1
_PALLET = next(seen.thing for seen in script.SIGHTINGS if seen.thing.until == script.PALLET_MOVED)
RULE = (
    f'{{topic: {TOPIC}, subject: north corridor, values: {{true: blocked, false: clear}}, '
    f'target: [{_PALLET.x}, {_PALLET.y}], extent: 1.2}}'
)


def stream() -> Iterator[script.Entry]:
    """Yield true while the pallet stands there."""
    for time in script.ticks(RATE):
        yield script.Entry(time, TOPIC, messages.make('std_msgs/Bool', time < _PALLET.until))
