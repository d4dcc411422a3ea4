"""Where the archive keeps the data of attachments: an S3 bucket, or a folder."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Protocol
from urllib.parse import parse_qsl, urlsplit

from memory_node.archive.database import ArchiveError, one_line_errors
from memory_node.archive.sql import Connection, among, sql
from memory_node.errors import InvalidInputError
from memory_node.storage.folder import sync

_AT_ONCE = 200
_KEY = re.compile(r'\w[\w.-]*(/\w[\w.-]*)*', re.ASCII)


class Attachments(Protocol):
    """Data by key. Each call may be repeated, and raises `ArchiveError` if it fails."""

    def create(self) -> None:
        """Make the place, unless it exists."""

    def put(self, key: str, data: bytes, media_type: str = '') -> None:
        """Store data, whole or not at all."""

    def get(self, key: str) -> bytes | None:
        """Return the data, or None if there is none."""

    def delete(self, keys: Iterable[str]) -> None:
        """Remove those that exist."""


def of(connection: Connection, default: Path | None = None) -> Attachments:
    """Return an archive's attachments. One that has no place for them yet gets the `default`."""
    if not _recorded(connection) and default:
        Folder(default).create()
        record(connection, str(default.absolute()), replace=False)
    if not (location := _recorded(connection)):
        raise ArchiveError(
            'the archive has no place for attachments yet: set archive_attachments to an S3 '
            'bucket, or to a folder that every robot has mounted'
        )
    return at(location)


def choose(connection: Connection, location: str) -> None:
    """Make the place where an archive keeps attachments. That can change only while it has none."""
    if not location.startswith('s3://'):
        location = str(Path(location).expanduser().absolute())
    if (recorded := _recorded(connection)) == location:
        return
    used = ' OR '.join(
        f'EXISTS (SELECT FROM memory.{table})'
        for table in ('attachments', 'uploads', 'doomed_attachments')
    )
    with one_line_errors():
        if recorded and connection.execute(f'SELECT {used}').fetchone() != (False,):
            raise ArchiveError(
                f'the archive keeps its attachments in {recorded}; leave archive_attachments empty'
            )
    at(location).create()
    record(connection, location, replace=True)


def record(connection: Connection, location: str, *, replace: bool) -> None:
    """Note in an archive where its attachments are, so that a reader needs only its DSN."""
    save = """
        INSERT INTO memory.settings VALUES ('attachments', %s)
        ON CONFLICT (name) DO UPDATE SET value = excluded.value WHERE %s
    """
    with one_line_errors():
        connection.execute(save, [location, replace])


def delete_doomed(connection: Connection, pace: Callable[[int], None] | None = None) -> None:
    """Delete the data that no episode has any more. `pace` is told how many go next."""
    doomed = sql('SELECT key FROM memory.doomed_attachments LIMIT {}', _AT_ONCE)
    while keys := [key for (key,) in connection.execute(doomed)]:
        if pace:
            pace(len(keys))
        of(connection).delete(keys)
        connection.execute(
            sql('DELETE FROM memory.doomed_attachments WHERE {}', among('key', keys))
        )


def at(location: str) -> Attachments:
    """Return the bucket of an s3:// URL, or else the folder of a path."""
    if not location.startswith('s3://'):
        return Folder(Path(location))
    return _bucket(
        location, *sorted(one for one in os.environ.items() if one[0].startswith('AWS_'))
    )


@lru_cache(maxsize=4)
def _bucket(url: str, *variables: tuple[str, str]) -> 'Bucket':
    """A client takes long to make, and holds the keys that it was made with."""
    return Bucket(url)


def _recorded(connection: Connection) -> str:
    with one_line_errors():
        found = connection.execute("SELECT value FROM memory.settings WHERE name = 'attachments'")
        return next((value for (value,) in found), '')


class Folder:
    """A file for each key. The folder must exist: one that does not may be an absent mount."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def create(self) -> None:
        try:
            self._path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ArchiveError(f'cannot make {self._path}: {error.strerror}') from None

    def put(self, key: str, data: bytes, media_type: str = '') -> None:
        with self._errors():
            file = self._path / _checked(key)
            file.parent.mkdir(parents=True, exist_ok=True)
            partial = file.with_name(f'.{file.name}.{secrets.token_hex(4)}')
            with partial.open('wb') as out:
                out.write(data)
                out.flush()
                os.fsync(out.fileno())
            partial.replace(file)
            for folder in file.parents[: key.count('/') + 1]:
                sync(folder)

    def get(self, key: str) -> bytes | None:
        with self._errors(), suppress(FileNotFoundError):
            return (self._path / _checked(key)).read_bytes()
        return None

    def delete(self, keys: Iterable[str]) -> None:
        with self._errors():
            for key in keys:
                file = self._path / _checked(key)
                for one in (file, *file.parent.glob(f'.{file.name}.*')):  # What a kill left too
                    one.unlink(missing_ok=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        if not self._path.is_dir():
            raise ArchiveError(
                f"the archive's attachments are in {self._path}, which this machine lacks: mount it"
            )
        try:
            yield
        except OSError as error:
            raise ArchiveError(f'cannot use {self._path}: {error.strerror}') from None


class Bucket:
    """s3://BUCKET/PREFIX?endpoint=URL&region=NAME.

    Without `keys`, they come from AWS's variables or files. A robot is no cloud instance, so no
    metadata service is asked for them.
    """

    def __init__(self, url: str, keys: tuple[str, str] | None = None) -> None:
        try:
            import boto3
            import botocore.config
            import botocore.session
        except ImportError:
            raise ArchiveError(
                'an S3 bucket needs boto3: pip install ".[archive]" in the source folder'
            ) from None
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        self._bucket, self._prefix = parts.netloc, f'{parts.path.strip("/")}/'.lstrip('/')
        config = botocore.config.Config(
            connect_timeout=10,
            read_timeout=30,
            retries={'total_max_attempts': 2},
            defaults_mode='legacy',  # 'auto' would ask a metadata service for the region.
        )
        with self._errors():
            core = botocore.session.Session()
            for provider in ('iam-role', 'container-role'):
                core.get_component('credential_provider').remove(provider)
            if keys:
                core.set_credentials(*keys)
            self._client = boto3.Session(botocore_session=core).client(
                's3', options.get('region'), endpoint_url=options.get('endpoint'), config=config
            )

    def create(self) -> None:
        with self._errors():
            try:
                self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
            except self._client.exceptions.NoSuchBucket:
                self._client.create_bucket(Bucket=self._bucket)

    def put(self, key: str, data: bytes, media_type: str = '') -> None:
        # A browser that is sent to the bucket must not run what a caller attached.
        is_image = media_type in ('image/jpeg', 'image/png')
        kind = media_type if is_image else 'application/octet-stream'
        with self._errors():
            self._client.put_object(**self._object(key), Body=data, ContentType=kind)

    def get(self, key: str) -> bytes | None:
        with self._errors(), suppress(self._client.exceptions.NoSuchKey):
            return bytes(self._client.get_object(**self._object(key))['Body'].read())
        return None

    def delete(self, keys: Iterable[str]) -> None:
        with self._errors():
            for key in keys:
                self._client.delete_object(**self._object(key))

    def _object(self, key: str) -> dict[str, str]:
        return {'Bucket': self._bucket, 'Key': self._prefix + _checked(key)}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        try:
            yield
        except NoCredentialsError:
            raise ArchiveError(
                f'the bucket {self._bucket} needs $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY'
            ) from None
        except ClientError as error:
            code = error.response.get('Error', {}).get('Code', 'an error')
            raise ArchiveError(f'the bucket {self._bucket} answered {code}') from None
        except InvalidInputError:
            raise
        except (BotoCoreError, ValueError) as error:
            cause = str(error).partition('\n')[0]
            raise ArchiveError(f'cannot use the bucket {self._bucket}: {cause}') from None


def _checked(key: str) -> str:
    """Keys are read from the database, and must not lead out of a folder."""
    if not _KEY.fullmatch(key):
        raise InvalidInputError(f'{key!r} is not the key of an attachment')
    return key
