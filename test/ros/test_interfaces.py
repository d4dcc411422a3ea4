from pathlib import Path

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name('interfaces.txt')


def definitions():
    """Each type's fields, constants and defaults, on one line and without comments."""
    found = {}
    for file in sorted([*ROOT.glob('msg/*.msg'), *ROOT.glob('srv/*.srv')]):
        lines = (' '.join(line.partition('#')[0].split()) for line in file.read_text().splitlines())
        found[f'{file.parent.name}/{file.stem}'] = '; '.join(filter(None, lines))
    return found


def test_no_released_type_has_changed():
    """Any change breaks a type on the wire. Add a new type, and a line for it to the list."""
    assert definitions() == dict(line.split(': ', 1) for line in PINNED.read_text().splitlines())


def test_every_request_and_reply_can_grow_and_can_fail():
    services = [text for name, text in definitions().items() if name.startswith('srv/')]
    for request, reply in (text.split('---') for text in services):
        assert 'KeyValue[] extra' in request and 'KeyValue[] extra' in reply
        assert reply.startswith('; uint16 error_code; string error_msg')
