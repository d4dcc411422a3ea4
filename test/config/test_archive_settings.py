"""The archive's settings keep secrets, and a robot needs none of its libraries."""

import subprocess
import sys

import pytest

from memory_node import Config, InvalidInputError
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
