"""PostgreSQL with pgvector, and an S3 server, on loopback: for a trial, and for the tests."""

import json
import os
import pwd
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from memory_node.archive import attachments, database, schema
from memory_node.archive.database import ArchiveError

LOOPBACK = '127.0.0.1'
USER, DATABASE, BUCKET = 'memory', 'fleet', 'attachments'
_ROOTS_FOLDER = Path('/var/lib/memory_node')  # PostgreSQL's user could not enter root's home.
_WEED_PARTS = ('master', 'volume', 'filer', 's3')
_START_TIMEOUT = 60.0
_STOP_TIMEOUT = 20.0
_HOW_TO_INSTALL = (
    'run "make archive-trial", or install postgresql, pgvector and seaweedfs from conda-forge and '
    'name their environment in $MEMORY_NODE_SERVERS'
)


def default_folder() -> Path:
    """Return where a trial keeps its data if no folder is named."""
    home = _ROOTS_FOLDER if os.geteuid() == 0 else Path('~/.local/share/memory_node').expanduser()
    return home / 'trial'


def find_postgres() -> Path:
    """Return the folder of the programs of a PostgreSQL that has a recent enough pgvector."""
    found = [folder for folder in _program_folders() if (folder / 'initdb').is_file()]
    lacking = f'the PostgreSQL in {found[0]} lacks pgvector' if found else 'PostgreSQL is absent'
    for folder in found:
        prefix = (folder / 'initdb').resolve().parents[1]
        shares = (
            prefix / 'share',
            prefix / 'share/postgresql',
            f'/usr/share/postgresql/{prefix.name}',
        )
        for control in filter(Path.is_file, (Path(s, 'extension/vector.control') for s in shares)):
            version = ''.join(re.findall(r"default_version *= *'(.*)'", control.read_text()))
            if schema.is_recent_pgvector(version):
                return prefix / 'bin'
            lacking = (
                f'the PostgreSQL in {folder} has pgvector {version}, and 0.7 or later is needed'
            )
    raise ArchiveError(f'{lacking}: {_HOW_TO_INSTALL}')


def find_weed() -> Path | None:
    """Return SeaweedFS's program, if it is installed."""
    return next((one / 'weed' for one in _program_folders() if (one / 'weed').is_file()), None)


def _program_folders() -> list[Path]:
    if named := os.environ.get('MEMORY_NODE_SERVERS'):
        return [Path(named).resolve() / 'bin']
    from_make = (_ROOTS_FOLDER if os.geteuid() == 0 else Path(sys.prefix)) / 'servers/bin'
    debians = sorted(Path('/usr/lib/postgresql').glob('*/bin'), reverse=True)
    return [from_make, *map(Path, os.get_exec_path()), *debians]


class _Server:
    """A child process with a folder of its own, and a log beside that."""

    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port = folder, port
        self.log = folder.with_suffix('.log')
        self._process: subprocess.Popen[bytes] | None = None

    def is_running(self) -> bool:
        """Tell whether it was started and has not ended."""
        return self._process is not None and self._process.poll() is None

    def _launch(self, command: Sequence[Any], is_ready: Callable[[], bool], **options: Any) -> None:
        try:
            with socket.create_server((LOOPBACK, self.port)):
                pass
        except OSError as error:
            raise ArchiveError(
                f'cannot listen on port {self.port}: {os.strerror(error.errno or 0)}'
            ) from None
        with self.log.open('ab') as log:
            self._process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,  # So that Ctrl-C stops them in order
                **options,
            )
        deadline = time.monotonic() + _START_TIMEOUT
        while self.is_running() and time.monotonic() < deadline:
            if is_ready():
                return
            time.sleep(0.05)
        raise ArchiveError(f'{Path(command[0]).name} did not start; see {self.log}')

    def _end(self, how: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(how)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT)
            self._process.kill()
            self._process.wait()
        self._process = None


class Postgres(_Server):
    """A cluster that listens on loopback and wants a password. For root it runs as `nobody`."""

    def __init__(self, folder: Path, port: int, password: str) -> None:
        super().__init__(folder, port)
        self.password = password
        self._programs = find_postgres()
        self._passfile = folder.with_name('pgpass')
        self._options: dict[str, Any] = {'env': {'PATH': os.defpath, 'LC_ALL': 'C'}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam('nobody')
            self._options |= {'user': nobody.pw_uid, 'group': nobody.pw_gid, 'extra_groups': []}

    def dsn(self, name: str = DATABASE) -> str:
        """Return the DSN of a database. It names a file with the password."""
        passfile = quote(str(self._passfile))
        return f'postgresql://{USER}@{LOOPBACK}:{self.port}/{name}?passfile={passfile}'

    def start(self) -> None:
        """Make the cluster if it is absent, and return once it answers."""
        _write_secret(self._passfile, f'{LOOPBACK}:*:*:{USER}:{self.password}\n')
        if not self.folder.exists():
            self._initialise()
        command = [self._programs / 'postgres', '-D', self.folder, '-p', self.port]
        command += ['-h', LOOPBACK, '-c', 'unix_socket_directories=']
        self._launch(command, self._answers, **self._options)

    def stop(self, *, crash: bool = False) -> None:
        """Stop it. After a `crash` it has to recover from its log, as after a power cut."""
        self._end(signal.SIGQUIT if crash else signal.SIGINT)

    def create(self, name: str) -> str:
        """Make a database if it is absent, and return its DSN."""
        with database.one_line_errors(), database.connect(self.dsn('postgres')) as connection:
            from psycopg import sql

            if not connection.execute(
                'SELECT FROM pg_database WHERE datname = %s', [name]
            ).rowcount:
                connection.execute(sql.SQL('CREATE DATABASE {}').format(sql.Identifier(name)))
        return self.dsn(name)

    def _initialise(self) -> None:
        """Work in a folder aside, so that an interrupted start leaves no half of a cluster."""
        aside = self.folder.with_suffix('.new')
        shutil.rmtree(aside, ignore_errors=True)
        aside.mkdir(mode=0o700)
        _write_secret(aside / 'password', self.password)
        if 'user' in self._options:
            for path in (aside, aside / 'password'):
                os.chown(path, self._options['user'], self._options['group'])
            for path in (self._programs, aside):
                if subprocess.run(['test', '-x', path], cwd='/', **self._options).returncode:
                    raise ArchiveError(
                        f'PostgreSQL does not run as root, and the user nobody cannot reach {path}'
                    )
        command = [self._programs / 'initdb', '-D', aside / 'data', '-U', USER, '--no-sync']
        command += ['--pwfile', aside / 'password', '--auth=scram-sha-256', '--encoding=UTF8']
        with self.log.open('ab') as log:
            made = subprocess.run(
                [*map(str, command), '--locale=C.UTF-8'],
                stdout=log,
                stderr=log,
                cwd=aside,
                **self._options,
            )
        if made.returncode:
            raise ArchiveError(f'initdb failed; see {self.log}')
        (aside / 'data').rename(self.folder)
        shutil.rmtree(aside)

    def _answers(self) -> bool:
        with suppress(ArchiveError), database.connect(self.dsn('postgres')):
            return True
        return False


class S3(_Server):
    """SeaweedFS with one user. All of its parts listen on loopback, and it reports to nobody."""

    def __init__(self, program: Path, folder: Path, ports: Sequence[int], secret: str) -> None:
        super().__init__(folder, ports[-1])
        self._program, self._ports = program, ports
        self.endpoint = f'http://{LOOPBACK}:{self.port}'
        self.environment = {
            'AWS_ACCESS_KEY_ID': USER,
            'AWS_SECRET_ACCESS_KEY': secret,
            'AWS_EC2_METADATA_DISABLED': 'true',
        }

    def location(self, prefix: str = '') -> str:
        """Return a value for `archive_attachments`."""
        return f's3://{BUCKET}/{prefix}?endpoint={self.endpoint}'

    def start(self) -> None:
        """Return once its bucket takes data."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        keys = {'accessKey': USER, 'secretKey': self.environment['AWS_SECRET_ACCESS_KEY']}
        user = {'name': USER, 'credentials': [keys], 'actions': ['Admin', 'Read', 'List', 'Write']}
        _write_secret(self.folder / 'users.json', json.dumps({'identities': [user]}))
        command = [self._program, 'server', '-dir=.', f'-ip={LOOPBACK}', f'-ip.bind={LOOPBACK}']
        command += ['-master.telemetry=false', '-master.peers=none']
        command += ['-master.volumeSizeLimitMB=1024', '-master.electionTimeout=1s']
        command += ['-volume.max=64', '-volume.preStopSeconds=0', '-volume.minFreeSpace=100MiB']
        command += ['-filer', '-filer.localSocket=filer.sock', '-disableHttp']
        command += ['-s3', '-s3.config=users.json', '-s3.localSocket=s3.sock', '-s3.port.iceberg=0']
        for part, grpc, http in zip(_WEED_PARTS, self._ports[::2], self._ports[1::2], strict=True):
            command += [f'-{part}.port={http}', f'-{part}.port.grpc={grpc}']
        self._launch(command, self._takes_data, env={'HOME': str(self.folder)})

    def stop(self, *, crash: bool = False) -> None:
        """Stop it; with `crash`, at once."""
        self._end(signal.SIGKILL if crash else signal.SIGINT)
        for part, grpc in zip(_WEED_PARTS, self._ports[::2], strict=True):
            with suppress(OSError):  # It has no option for where these go, and leaves them.
                Path(f'/tmp/seaweedfs-{part}-grpc-{grpc}.sock').unlink()

    def _takes_data(self) -> bool:
        with suppress(OSError, ArchiveError):
            socket.create_connection((LOOPBACK, self.port), 1).close()
            bucket = attachments.Bucket(
                self.location(), (USER, self.environment['AWS_SECRET_ACCESS_KEY'])
            )
            bucket.create()
            bucket.put('ready', b'ready')
            bucket.delete(['ready'])
            return True
        return False


class Trial:
    """The servers of one folder, not yet started. They keep their ports, secrets and data.

    Attributes:
        s3: None if SeaweedFS is not installed.
    """

    def __init__(self, folder: Path, port: int | None = None) -> None:
        database.require_libraries()
        find_postgres()
        self.folder = folder = folder.expanduser().resolve()
        saved = folder / 'trial.json'
        if not saved.exists():
            if folder.exists() and any(folder.iterdir()):
                raise ArchiveError(f'{folder} is neither empty nor the folder of a trial')
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o711)
            ports = _free_ports(1 + 2 * len(_WEED_PARTS))
            made = {'ports': ports, 'password': secrets.token_hex(16), 'key': secrets.token_hex(16)}
            _write_secret(saved, json.dumps(made))
        kept, weed = json.loads(saved.read_text()), find_weed()
        self.postgres = Postgres(folder / 'postgres', port or kept['ports'][0], kept['password'])
        self.s3 = S3(weed, folder / 's3', kept['ports'][1:], kept['key']) if weed else None

    @contextmanager
    def running(self) -> Iterator[Path]:
        """Run the servers, with an archive in them. Yields a shell file that sets their keys."""
        with ExitStack() as stack:
            servers: list[Postgres | S3] = [self.postgres, *([self.s3] if self.s3 else [])]
            for server in servers:
                stack.callback(server.stop)
                server.start()
            variables = {'ARCHIVE': self.postgres.create(DATABASE)}
            with database.connect(variables['ARCHIVE']) as connection:
                schema.ensure(connection)
                place = self.s3.location() if self.s3 else str(self.folder / 'attachments')
                (self.folder / 'attachments').mkdir(exist_ok=True)
                attachments.record(connection, place, replace=False)
            variables |= self.s3.environment if self.s3 else {}
            lines = (f'export {name}={shlex.quote(value)}\n' for name, value in variables.items())
            _write_secret(self.folder / 'env', ''.join(lines))
            yield self.folder / 'env'


def _free_ports(count: int) -> list[int]:
    """Choose below the range from which the kernel gives ports to clients."""
    ports: set[int] = set()
    while len(ports) < count:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            ports.add(port)
    return list(ports)


def _write_secret(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)
