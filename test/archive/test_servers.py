"""Connecting, and the places that hold attachments."""

import traceback

import pytest

from memory_node import InvalidInputError
from memory_node.archive import attachments, database
from memory_node.archive.database import ArchiveError
from memory_node.archive.trial import find_postgres


def test_the_database_has_pgvector_and_listens_on_loopback_alone(dsn):
    with database.connect(dsn) as connection:
        connection.execute('CREATE EXTENSION vector')
        assert connection.execute("SELECT '[0,3]'::vector <-> '[4,0]'").fetchone() == (5,)
        assert connection.execute('SHOW listen_addresses').fetchone() == ('127.0.0.1',)


@pytest.mark.parametrize(
    ('wrong', 'cause'),
    [
        ('postgresql://memory:hunter2@{at}/postgres', 'password authentication failed'),
        ('postgresql://memory:{password}@{at}/absent', 'database "absent" does not exist'),
        ('postgresql://memory@{at}/postgres', 'no password supplied'),
        ('host={folder} user=memory password=hunter2', 'No such file'),
        ('postgresql://memory:hunter2%zz@{at}/postgres', 'malformed'),
        ('postgresql://memory:a@hunter2@{at}/postgres', 'malformed'),
        ('postgresql://memory:hunter2/b@{at}/postgres', 'malformed'),
        ('postgres:/memory:hunter2@{at}/postgres', 'malformed'),
        ('host=127.0.0.1 password=my hunter2', 'malformed'),
        ('', 'malformed'),
    ],
)
def test_a_wrong_dsn_gets_one_line_with_the_cause_and_no_password(postgres, tmp_path, wrong, cause):
    at = f'127.0.0.1:{postgres.port}'
    with pytest.raises((ArchiveError, InvalidInputError), match=cause) as raised:
        database.connect(wrong.format(at=at, password=postgres.password, folder=tmp_path))
    assert '\n' not in str(raised.value)
    told = ''.join(traceback.format_exception(raised.value))
    assert 'hunter2' not in told and postgres.password not in told


def test_a_pgvector_that_is_too_old_is_named(tmp_path, monkeypatch):
    for name in ('bin/initdb', 'share/extension/vector.control'):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("default_version = '0.6.0'")
    monkeypatch.setenv('MEMORY_NODE_SERVERS', str(tmp_path))
    with pytest.raises(ArchiveError, match=r'has pgvector 0\.6\.0, and 0\.7 or later is needed'):
        find_postgres()


@pytest.mark.parametrize('kind', ['folder', 'bucket'])
def test_attachments_are_put_read_and_deleted_and_each_may_be_repeated(request, tmp_path, kind):
    place = attachments.at(request.getfixturevalue('bucket') if kind == 'bucket' else str(tmp_path))
    for _ in range(2):
        place.put('run/1-image', b'\xff\x00', 'image/jpeg')
    assert place.get('run/1-image') == b'\xff\x00'
    for _ in range(2):
        place.delete(['run/1-image'])
    assert place.get('run/1-image') is None
    with pytest.raises(InvalidInputError, match='not the key'):
        place.get('../outside')


def test_a_wrong_s3_key_and_an_absent_folder_are_named(bucket, monkeypatch, tmp_path):
    monkeypatch.setenv('AWS_SECRET_ACCESS_KEY', 'hunter2')
    with pytest.raises(ArchiveError, match=r'^the bucket attachments answered Signature\w+$'):
        attachments.at(bucket).put('a', b'1')
    with pytest.raises(ArchiveError, match='mount it'):
        attachments.at(str(tmp_path / 'share')).put('a', b'1')
