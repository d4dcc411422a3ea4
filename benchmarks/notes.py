"""Generated notes of a warehouse robot."""

import random

_THINGS = (
    'pallet', 'forklift', 'cardboard box', 'pallet jack', 'trolley', 'ladder', 'barrel', 'crate',
    'traffic cone', 'worker', 'spill', 'roll cage', 'shrink wrap', 'tote', 'scanner', 'cable reel',
)  # fmt: skip
_QUALITIES = ('damaged', 'empty', 'tall', 'blue', 'red', 'leaning', 'unlabelled', 'heavy', 'wet')
_PLACES = (
    'aisle {}', 'rack {}', 'dock {}', 'bay {}', 'the north corridor', 'the packing area',
    'the charging station', 'door {}', 'the cold room', 'conveyor {}',
)  # fmt: skip
_FORMS = (
    'Saw a {quality} {thing} near {place}',
    '{quality} {thing} is blocking {place}',
    'Slowed down for a {thing} at {place}',
    'Picked up the {quality} {thing} from {place} and took it to {other}',
    'Could not reach {place} because of a {thing}; went through {other}',
    'Battery at {number}% while passing {place}',
    'Waited {number} s at {place} for the {thing} to move',
    'Inspection of {place}: {quality} {thing}, reported to the shift lead',
)


def warehouse(count: int, seed: int) -> list[str]:
    """Return `count` different notes."""
    pick = random.Random(seed)
    notes: dict[str, None] = {}
    while len(notes) < count:
        place, other = (pick.choice(_PLACES).format(pick.randint(1, 40)) for _ in range(2))
        note = pick.choice(_FORMS).format(
            thing=pick.choice(_THINGS),
            quality=pick.choice(_QUALITIES),
            place=place,
            other=other,
            number=pick.randint(5, 99),
        )
        notes[note] = None
    return list(notes)
