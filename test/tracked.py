"""Objects and changes in the form that the object map stores them, made without a camera."""

from rows import record_of

from memory_node import Pose, images
from memory_node.draft import Draft, of_changes
from memory_node.episode import CHANGE, OBJECT, OBJECT_MAP
from memory_node.memory import engine_of
from memory_node.storage import record as records
from memory_node.validation import unit_vector

SPACE = 'regions-objects'


def add_object(memory, name, x=1.0, y=2.0, *, vector=None, tentative=False, **fields):
    given = {'subject': name, 'state': 'present', 'target': Pose(x, y), 'extent': 0.3, **fields}
    id = _add(memory, {'kind': OBJECT, **given})
    revise(memory, id, vector=vector, tentative=tentative)
    return id


def add_unnamed(memory, x=0.0, y=0.0):
    return add_object(memory, OBJECT, x, y, confidence=0.2)


def add_change(memory, id, label, **fields):
    thing = memory.get(id)
    told = {'text': f'The {thing.subject} {label}', 'subject': thing.subject, 'labels': [label]}
    return _add(
        memory,
        {'kind': CHANGE, 'target': thing.target, 'links': [('part_of', id)], **told, **fields},
    )


def add_keyframe(memory, image, **fields):
    """Store a frame with its camera, and then its regions."""
    id = memory.remember(image=image, kind='observation', **fields)
    regions = Draft({}, {images.REGIONS: (b'regions', images.INTERNAL)})
    regions.vectors['regions'], regions.made_of['regions'] = unit_vector([1, 2]), images.REGIONS
    writer = engine_of(memory).writer
    writer.amend(id, Draft({}, {images.CAMERA: (b'camera', images.INTERNAL)}), durable=False)
    writer.amend(id, regions, durable=False)
    return id


def revise(memory, id, *, vector=None, tentative=False, **fields):
    engine, record = engine_of(memory), record_of(memory, id)
    record |= records.to_disk(of_changes(fields).fields)
    record |= {'tracking': {'misses': 0}, 'tentative': tentative}
    record['revision'] = [record.get('revision', [0])[0] + 1, engine.reader.records.origin]
    draft = Draft({})
    if vector is not None:
        draft.vectors[SPACE], draft.made_of[SPACE] = unit_vector(vector), OBJECT
    engine.writer.records.put(record, draft, set())


def _add(memory, fields):
    draft = of_changes(fields)
    draft.fields['source'] = OBJECT_MAP
    return engine_of(memory).writer.add([draft], durable=False)[0]
