"""Looking into an archive with plain SQL, and running memctl on it."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from memory_node.archive import attachments, database
from memory_node.archive.pushing import Pusher
from memory_node.archive.session import Session
from memory_node.memory import engine_of

NO_MODELS = ['--set', 'text_model=none', '--set', 'image_model=none']


def query(dsn, statement):
    with database.connect(dsn) as connection:
        return connection.execute(statement).fetchall()


def column(dsn, name, where='true'):
    """Return a column of the episodes, in the order of their arrival."""
    if query(dsn, "SELECT to_regclass('memory.episodes')") == [(None,)]:
        return []
    read = f'SELECT {name} FROM memory.episodes WHERE {where} ORDER BY change, seq'
    return [value for (value,) in query(dsn, read)]


def attached(dsn):
    """Return the data of every attachment, by its episode's id and its name."""
    read = 'SELECT id, name, key FROM memory.attachments JOIN memory.episodes USING (number)'
    with database.connect(dsn) as connection:
        rows = connection.execute(read).fetchall()
        return {(id, name): attachments.of(connection).get(key) for id, name, key in rows}


def files_in(folder):
    return sorted(one.read_bytes() for one in folder.rglob('*') if one.is_file())


def push(dsn, memory, robot='robot1', *, kb=None, **options):
    pusher = Pusher(Session(engine_of(memory), kb), robot)
    with database.connect(dsn) as connection:
        pusher.push(connection, **options)
    return pusher


def memctl(*words):
    command = [sys.executable, '-m', 'memory_node.cli', *map(str, words), *NO_MODELS, '--json']
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def result_of(process):
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(out)


class Link:
    """A relay to the test's PostgreSQL, which counts what is sent, and can stand still or break."""

    def __init__(self, dsn, port):
        self.sent = self.received = 0
        self.breaks_at = None  # So many bytes `sent`, after which no answer gets back
        self.flowing = threading.Event()
        self.flowing.set()
        self._port, self._sockets = port, [socket.create_server(('127.0.0.1', 0))]
        self.dsn = dsn.replace(f':{port}/', f':{self._sockets[0].getsockname()[1]}/')
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.flowing.set()
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._sockets[0].accept()[0]
                far = socket.create_connection(('127.0.0.1', self._port))
                self._sockets += [near, far]
                for ends in ((near, far, 'sent'), (far, near, 'received')):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, target, counter):
        with suppress(OSError):
            while data := source.recv(65_536):
                self.flowing.wait()
                if counter == 'received' and self.breaks_at and self.sent >= self.breaks_at:
                    source.shutdown(socket.SHUT_RDWR)
                    break
                setattr(self, counter, getattr(self, counter) + len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
