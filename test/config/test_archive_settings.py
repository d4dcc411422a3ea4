"""The archive's settings keep secrets, and a robot needs none of its libraries."""

import subprocess
import sys

import pytest

from memory_node import Config, InvalidInputError
from memory_node.cli import settings
from memory_node.config.memory import without_password


@pytest.mark.parametrize(
    ('dsn', 'shown'),
    [
        ('postgresql://amr@db:5432/fleet', 'postgresql://amr@db:5432/fleet'),
        ('postgresql://amr:hunter2@db:5432/fleet', 'postgresql://amr:***@db:5432/fleet'),
        ('postgresql://amr:a@b/hunter2@db/fleet', 'postgresql://amr:***@db/fleet'),
        (
            'postgresql://db:5432/fleet?password=a@hunter2',
            'postgresql://db:5432/fleet?password=***',
        ),
        ("host=db password = 'my hunter2'", 'host=db password =***'),
        ('postgresql://amr:%2F%2Fhunter2@db/fleet', 'postgresql://amr:***@db/fleet'),
        ('postgresql://amr:hunter2password=1@db/fleet', 'postgresql://amr:***'),
        ('postgresql://amr:hunter2', 'postgresql://amr:***'),
        ('postgres://a:hunter2@db?sslpassword=hunter2', 'postgres://a:***@db?sslpassword=***'),
        ('postgresql://db/fleet?pass%77ord=hunter2', 'postgresql://db/fleet?password=***'),
        ('host=db oauth_client_secret=hunter2', 'host=db oauth_client_secret=***'),
        ('host=::1 passfile=/etc/pgpass', 'host=::1 passfile=/etc/pgpass'),
        ('postgresql://[::1]:5432,db:1/fleet', 'postgresql://[::1]:5432,db:1/fleet'),
    ],
)
def test_a_password_is_hidden(dsn, shown):
    assert without_password(dsn) == shown
    assert 'hunter2' not in repr(Config(archive=dsn))


@pytest.mark.parametrize(
    'location', ['s3://key:hunter2@bucket', 's3://bucket?endpoint=http://key:hunter2@127.0.0.1']
)
def test_a_buckets_address_takes_no_keys(location):
    with pytest.raises(InvalidInputError, match='AWS_SECRET_ACCESS_KEY') as raised:
        Config(archive_attachments=location)
    assert 'hunter2' not in str(raised.value)


def test_a_mistyped_setting_is_refused_without_its_password(tmp_path):
    (file := tmp_path / 'robot.yaml').write_text('archive: postgresql://amr:hunter2: x@db/fleet')
    for given in ((str(file), []), (None, ['archive:postgresql://amr:hunter2@db/fleet'])):
        with pytest.raises(InvalidInputError, match=r'line 1, column 34|NAME=VALUE') as raised:
            settings.load(*given)
        assert 'hunter2' not in str(raised.value)


def test_without_the_libraries_only_the_archive_is_refused(store):
    program = f"""
import sys
sys.modules.update(psycopg=None, pgvector=None, boto3=None, botocore=None)
import memory_node.ros.node
from memory_node.cli.main import main
common = ['--store', {str(store)!r}, '--set', 'text_model=none', '--set', 'image_model=none']
assert main(['remember', 'a pallet', *common]) == 0
assert main(['archive', 'push', '--archive', 'dbname=fleet', *common]) == 1
assert main(['archive', 'pull', '--archive', 'dbname=fleet', *common]) == 1
assert main(['recall', 'pallet', '--archive', 'dbname=fleet', *common[2:]]) == 1
"""
    done = subprocess.run([sys.executable, '-c', program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count('the archive needs psycopg: pip install') == 3
