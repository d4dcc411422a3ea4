import io
import wave

import numpy as np
import pytest

from memory_node.simulation.script import SIGHTINGS
from memory_node.simulation.sensors import SimulatedCamera


@pytest.mark.parametrize(
    ('query', 'right', 'wrong'),
    [
        ('red pallet', 'A red wooden pallet', 'A blue pallet by a red cone'),
        ('red pallet', 'The pallet is red', 'A red pallet jack'),
        ('pallet', 'Pallet blocks aisle 3', 'Pallet jack in aisle 3'),
        ('pallet', 'A tall pallet teeters', 'Two pallet jacks'),
        ('spill', 'Checked for spills and found one', 'Checked for spills and found none'),
        ('pallet', 'Pallet did not move', 'Pallet was not found'),
        ('ice', 'Ice on the ramp', 'The ramp is free of ice'),
        ('pallet', 'Pallet ahead', 'No pallet here'),
        ('pallet', 'Could not pass a pallet', "Didn't see any pallet"),
        ('corridor blocked', 'The corridor is blocked', 'The corridor is no longer blocked'),
        ('aisle 3', 'Spill in aisle 3', '3 spills in aisle 7'),
        ('rack B12', 'Box on rack B12', 'Box 12 on rack B7'),
        ('battery', 'Battery level 15%', 'Battery cabinet open'),
        ('luggage cart', 'A luggage cart by some luggage', 'A cart next to some luggage'),
        ('warning light', 'The warning light is on', 'Warning: low light'),
        ('drop box', 'Key drop box is full', 'Dropped a box'),
        ('watering can', 'Watering can left outside', 'I can start watering'),
        ('oil can', 'An oil can on the floor', 'Oil can leak'),
        ('sign', 'A sign on the wall', 'No sign of a cleaner'),
        ('van', 'Waited for the van', 'Looked for the van but it was gone'),
        ('person near door', 'Saw two people by the door', 'Saw a dog near the door'),
    ],
)
def test_words_match_only_as_the_query_binds_them(memory, query, right, wrong):
    memory.remember_many([{'text': right}, {'text': wrong}])
    assert [hit.episode.text for hit in memory.recall(query, order='latest').hits] == [right]


@pytest.mark.parametrize(
    ('query', 'texts'),
    [
        ('hay bale', ['A hay bale', 'A bale of hay']),
        ('steel crate', ['A steel crate', 'The crate is steel']),
        ('open door', ['An open door', 'The door is open']),
        ('pallet aisle 3', ['pallet aisle 3', 'A pallet in aisle 3']),
        ('cone', ['A cone', 'cone conf=0.91', 'CONE minor']),
    ],
)
def test_other_ways_to_say_a_thing_match_beside_the_plain_one(memory, query, texts):
    memory.remember_many({'text': text} for text in texts)
    assert memory.recall(query).count == len(texts)


def test_a_look_alike_is_not_found_however_close_in_meaning(open_memory, models):
    memory = open_memory(**models)
    memory.remember_many(
        {'text': text}
        for text in ('Yellow forklift in aisle 3', 'Purple crate in aisle 4', 'A sofa in the hall')
    )
    absent = ('purple forklift', 'forklift in aisle 4', 'green forklift', 'giraffe in aisle 3')
    assert [memory.recall(query).verdict for query in absent] == ['none'] * 4
    assert memory.recall('couch').verdict != 'none'


def test_pictures_are_tagged_and_a_tag_needs_no_text_tower(open_memory, models):
    forklift = next(seen for seen in SIGHTINGS if 'forklift' in seen.words)
    with open_memory(**models) as memory:
        id = memory.remember(image=SimulatedCamera().render(forklift.time))
        memory.flush()
        assert 'forklift' in memory.get(id).labels and 'tree' not in memory.get(id).labels
    reader = open_memory(read_only=True, **models)
    answer = reader.recall('Forklifts')
    assert (answer.verdict, answer.skipped) == ('found', ())
    assert reader.stats()['image_provider'] == 'not loaded'
    assert reader.recall('giraffe', deadline=0).verdict == 'uncertain'
    assert open_memory(read_only=True).recall('forklift').hits[0].matches


def hum(pitch, seed):
    times = np.arange(16_000) / 16_000
    noise = np.random.default_rng(seed).normal(0, 0.01, len(times))
    file = io.BytesIO()
    with wave.open(file, 'wb') as out:
        out.setparams((1, 2, 16_000, 0, 'NONE', ''))
        out.writeframes(((0.3 * np.sin(2 * np.pi * pitch * times) + noise) * 32767).astype('<i2'))
    return file.getvalue()


def test_a_sound_is_found_by_another_clip_or_by_an_episode_like_it(memory):
    low = memory.remember(audio=hum(220, 0))
    memory.remember(attachments={'clip': (hum(3000, 1), 'audio/wav')})
    again = memory.remember('rattle', attachments={'clip': hum(220, 2)}, durable=False)
    memory.flush()
    assert {h.episode.id for h in memory.recall(audio=hum(220, 3), order='latest').hits} == {
        low,
        again,
    }
    assert [h.episode.id for h in memory.recall(like=again, order='latest').hits] == [low]
    assert memory.recall(audio=hum(900, 4)).verdict == 'none'


def test_an_episode_whose_clip_cannot_be_read_is_compared_by_its_vector(memory):
    cut_short = {'clip': hum(220, 0)[:30]}
    example = memory.remember('rattle', attachments=cut_short, embedding=[1, 0])
    alike = memory.remember('clatter', embedding=[1, 0.1])
    memory.flush()
    assert [hit.episode.id for hit in memory.recall(like=example).hits] == [alike]
