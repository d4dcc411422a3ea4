"""A push that is broken off, at either end or in between."""

import pytest
from archive.archives import attached, column, files_in, memctl, push, query, result_of
from waiting import until

from memory_node.archive.database import ArchiveError


def test_a_link_that_breaks_after_any_request_loses_nothing_and_doubles_nothing(
    dsn, link, open_memory, tmp_path
):
    memory = open_memory(archive_attachments=tmp_path / 'data')
    push(dsn, memory)
    data, breaks = {}, 0
    for allowed in range(300, 30_000, 150):
        id = memory.remember('a scan', attachments={'scan': (b'%d' % allowed, 'text/plain')})
        data[id, 'scan'] = b'%d' % allowed
        link.sent, link.breaks_at = 0, allowed
        try:
            push(link.dsn, memory, views=False)
            break
        except ArchiveError:
            breaks += 1
        push(dsn, memory, views=False)
    assert breaks > 10 and allowed < 29_000
    assert attached(dsn) == data and len(column(dsn, 'id')) == len(data)
    assert query(dsn, 'SELECT sum(count) FROM memory.counts') == [(len(data),)]
    assert files_in(tmp_path / 'data') == sorted(data.values())


@pytest.mark.parametrize('victim', ['pusher', 'server'])
def test_a_kill_in_mid_push_loses_nothing_and_doubles_nothing(
    dsn, postgres, memory, store, tmp_path, victim
):
    data = {}
    for n in range(120):
        blob = f'{n:03}'.encode() * 1000
        id = memory.remember('a scan', attachments={'scan': (blob, 'text/plain')}, durable=False)
        data[id, 'scan'] = blob
    memory.close()
    folder = tmp_path / 'data'
    words = ['archive', 'push', '--archive', dsn, '--store', store]
    words += ['--set', f'archive_attachments={folder}']
    for _ in range(3):
        stored, process = len(column(dsn, 'id')), memctl(*words, '--set', 'archive_bandwidth_kb=50')
        # Some data of the next parcel is there, and its episodes are not.
        until(lambda n=stored: n < len(column(dsn, 'id')) < len(list(folder.glob('*/[0-9]*'))))
        if victim == 'pusher':
            process.kill()
            process.communicate()
        else:
            postgres.stop(crash=True)
            errors = process.communicate()[1]
            postgres.start()
            assert (process.returncode, errors.count('\n')) == (1, 1)
    stored = len(column(dsn, 'id'))
    assert 0 < result_of(memctl(*words))['episodes'] == 120 - stored
    assert attached(dsn) == data and len(column(dsn, 'id')) == 120
    assert query(dsn, 'SELECT sum(count) FROM memory.counts') == [(120,)]
    assert files_in(folder) == sorted(data.values())
