"""A real PostgreSQL with pgvector, and a real S3 server. `make test-archive` installs them."""

import itertools
import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from archive.archives import Link

from memory_node.archive import database
from memory_node.archive.trial import Trial

_numbers = itertools.count()


def _absent(reason):
    (pytest.fail if 'MEMORY_NODE_SERVERS' in os.environ else pytest.skip)(reason)


@pytest.fixture(scope='session')
def trial():
    # Not in pytest's folder, which PostgreSQL's user cannot enter when the tests run as root
    with tempfile.TemporaryDirectory(prefix='archive-') as folder:
        try:
            servers = Trial(Path(folder))
        except database.ArchiveError as error:
            _absent(str(error))
        yield servers


@pytest.fixture(scope='session')
def postgres(trial):
    try:
        trial.postgres.start()
        yield trial.postgres
    finally:
        trial.postgres.stop()


@pytest.fixture(scope='session')
def s3(trial):
    if not trial.s3:
        _absent('SeaweedFS is absent; run make test-archive')
    try:
        trial.s3.start()
        yield trial.s3
    finally:
        trial.s3.stop(crash=True)


@pytest.fixture(autouse=True)
def _no_outside_accounts(monkeypatch, tmp_path):
    """Keep the developer's own databases, buckets and ROS folder out of reach."""
    for name in [name for name in os.environ if name.startswith(('AWS_', 'PG'))]:
        monkeypatch.delenv(name)
    for name in ('AWS_CONFIG_FILE', 'AWS_SHARED_CREDENTIALS_FILE', 'PGPASSFILE'):
        monkeypatch.setenv(name, str(tmp_path / 'absent'))
    monkeypatch.setenv('AWS_EC2_METADATA_DISABLED', 'true')
    monkeypatch.setenv('ROS_HOME', str(tmp_path / 'ros'))


@pytest.fixture
def dsn(postgres):
    """A new, empty database."""
    name = f'test_{next(_numbers)}'
    yield postgres.create(name)
    with database.connect(postgres.dsn('postgres')) as connection:
        connection.execute(f'DROP DATABASE {name} WITH (FORCE)')


@pytest.fixture
def bucket(s3, monkeypatch, _no_outside_accounts):
    """An empty place in a bucket, as `archive_attachments` takes it. Its keys are set."""
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    return s3.location(f'test-{next(_numbers)}')


@pytest.fixture
def link(dsn, postgres):
    """A relay to `dsn`."""
    with closing(Link(dsn, postgres.port)) as relay:
        yield relay
