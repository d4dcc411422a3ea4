import pytest

from memory_node import InvalidInputError
from memory_node.cli import settings


def test_what_is_remembered_is_recalled_and_counted(memctl):
    _, stored, _ = memctl('remember', 'Pallet', 'here', '--pose', '-3,4', '--label', 'a', '--json')
    memctl('remember', 'Pallet there', '--pose', '30,4', '--stamp', '2026-01-01T10:00')
    for filters in (['--near', '-3,4', '--radius', '1'], ['--since', '15m'], ['--label', 'a']):
        _, answer, _ = memctl('recall', 'pallets', *filters, '--json')
        assert [hit['episode']['id'] for hit in answer['hits']] == [stored['id']]
    assert memctl('stats', '--json')[1]['kinds'] == {'note': 2}
    assert 'episodes' in memctl('stats')[1]


def test_stored_text_is_neither_markup_nor_terminal_control(memctl):
    memctl('remember', '[/bold] [red]x \x1b[2J', '--pose', '0,0', '--frame', '[/f]')
    status, out, _ = memctl('recall', 'x')
    assert status == 0 and '[/bold] [red]x' in out and '\x1b' not in out


def test_in_a_store_of_simulated_time_now_is_its_last_moment(memctl, open_memory):
    with open_memory(use_sim_time=True) as memory:
        memory.remember_many([{'text': 'old', 'stamp': 100}, {'text': 'new', 'stamp': 5000}])
    hits = memctl('recall', '--since', '1h', '--json')[1]['hits']
    assert [hit['episode']['text'] for hit in hits] == ['new']


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        (['recall', 'x'], 'no store'),
        (['stats'], 'no store'),
        (['remember'], 'empty'),
        (['remember', 'x', '--pose', 'here'], 'X,Y'),
        (['remember', 'x', '--pose', 'nan,0'], 'NaN'),
        (['remember', 'x', '--stamp', 'noon'], 'not a time'),
        (['remember', '--image', 'absent.jpg'], 'absent.jpg'),
        (['remember', 'x', '--set', 'disk_budget=5'], 'disk_budget_mb'),
        (['recall', '--order', 'sideways'], 'sideways'),
        (['demo', 'absent.mcap'], 'absent.mcap'),
        (['demo', '--ask', ' '], 'needs a question'),
    ],
)
def test_a_failure_is_one_line_and_makes_no_store(memctl, store, words, cause, ros_domain):
    status, out, err = memctl(*words)
    assert (bool(status), out, err.count('\n'), cause in err) == (True, '', 1, True), err
    assert not store.exists()


@pytest.mark.parametrize(
    'content',
    [
        b'commit_period: 2\ntopics: /a\n',
        b'\xef\xbb\xbf/**:\r\n  ros__parameters:\r\n    commit_period: 2e0\r\n    topics: [/a]\r\n',
        b'other: {ros__parameters: {x: 1}}\nr: {memory_node: {ros__parameters: '
        b'{commit_period: 2.0, topics: [/a], autostart: false}}}',
    ],
)
def test_a_config_file_is_read_as_people_write_it(tmp_path, content):
    (tmp_path / 'c.yaml').write_bytes(content)
    config, _ = settings.load(str(tmp_path / 'c.yaml'), [])
    assert (config.commit_period, config.topics) == (2.0, ('/a',))


def test_a_broken_config_file_is_named(tmp_path):
    (tmp_path / 'c.yaml').write_text('a: [')
    with pytest.raises(InvalidInputError, match=r'c\.yaml is not YAML'):
        settings.load(str(tmp_path / 'c.yaml'), [])


def test_erase_needs_a_filter_and_yes(memctl):
    memctl('remember', 'Ann came', '--label', 'private')
    memctl('remember', 'a pallet')
    assert memctl('erase', '--yes')[0] == memctl('erase', '', '--kind', 'note', '--yes')[0] == 1
    _, out, _ = memctl('erase', '--label', 'private')
    assert 'Would erase 1 episode.' in out and '--yes' in out and 'Ann came' in out
    assert memctl('erase', '--label', 'private', '--yes')[:2] == (0, 'Erased 1 episode.\n')
    assert memctl('stats', '--json')[1]['episodes'] == 1
