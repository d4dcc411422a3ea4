import pytest

from memory_node.questions.framing import bare
from memory_node.questions.synonyms import plain


@pytest.mark.parametrize(
    ('typed', 'asked'),
    [
        ("Hi, I'm writing the log. What went wrong today?", 'What went wrong today?'),
        ('Could you remind me where the mop is?', 'where the mop is?'),
        ("Where's the mop, I have a floor to do", "Where's the mop"),
        ('Before I leave, did you dock?', 'did you dock?'),
        ('how many pallets are out on the floor', 'how many pallets are'),
    ],
)
def test_what_only_frames_a_question_is_left_out(typed, asked):
    assert bare(typed) == asked


@pytest.mark.parametrize(
    'typed',
    [
        "I'm thirsty, where can I go?",
        'I left a red box here. Where is it?',
        'Is there oil on the floor?',
        'The robot needs a charger',
        'Where is the mug? I want the red one',
        'Where can I sit? I need shade',
    ],
)
def test_what_a_question_rests_on_is_kept(typed):
    assert bare(typed) == typed


@pytest.mark.parametrize(
    ('typed', 'stored', 'asked'),
    [
        ('were any goals called off lol', '', 'were any goals canceled'),
        ('any mugs on your round?', '', 'any mugs ?'),
        ('any mugs on your round table?', '', 'any mugs on your round table?'),
        ('where is the drum', 'barrel', 'where is the barrel'),
        ('where is the drum', 'barrel drum', 'where is the drum'),
        ('where is the drum', '', 'where is the drum'),
        ('where is the errand', 'errand', 'where is the errand'),
    ],
)
def test_a_word_is_replaced_only_if_the_memory_lacks_it(typed, stored, asked):
    assert plain(typed, stored.split().__contains__)[0] == asked
