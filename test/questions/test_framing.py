import pytest

from memory_node.questions.framing import bare


@pytest.mark.parametrize(
    ('typed', 'asked'),
    [
        (
            "Hi, I'm writing the log. What went wrong today, if anything?",
            'What went wrong today, ?',
        ),
        ('Before I leave, did you dock?', 'did you dock?'),
        ('how many pallets are out on the floor', 'how many pallets are'),
        ('were any goals called off', 'were any goals canceled'),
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
    ],
)
def test_what_a_question_rests_on_is_kept(typed):
    assert bare(typed) == typed
