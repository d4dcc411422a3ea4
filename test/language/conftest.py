import json
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest


class FakeServer(ThreadingHTTPServer):
    """An OpenAI-compatible server on loopback that replies as a test tells it to.

    `replies` maps a question or a note to the model's reply. `fault` is an HTTP status, the bytes
    of a body, 'silent', 'trickle' or 'hang up'.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(('127.0.0.1', 0), _Handler)
        self.url = f'http://127.0.0.1:{self.server_port}/v1'
        self.replies, self.synonyms, self.requests = {}, {}, []
        self.fault, self.location = None, ''
        self.dimension, self.shared = 256, 0.0
        self.asked, self.ended = threading.Event(), threading.Event()

    def chats(self):
        return [body['messages'] for _, body in self.requests if 'messages' in body]

    def chat(self, body):
        data = json.loads(body['messages'][-1]['content'])
        reply = self.replies.get(data.get('note') or data['question'], {'facts': []})
        content = reply if isinstance(reply, str) else json.dumps(reply)
        return {'choices': [{'message': {'role': 'assistant', 'content': content}}]}

    def embed(self, text):
        """Sum a random direction for each word, and `shared` of one that all texts have."""
        words = [self.synonyms.get(word, word) for word in text.lower().split()]
        seeds = (np.random.default_rng(zlib.crc32(word.encode())) for word in words)
        vector = sum(seed.standard_normal(self.dimension) for seed in seeds)
        return (vector / np.linalg.norm(vector) + self.shared / self.dimension**0.5).tolist()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, fault = self.server, self.server.fault
        body = json.loads(self.rfile.read(int(self.headers['content-length'])))
        server.requests.append(({k.lower(): v for k, v in self.headers.items()}, body))
        server.asked.set()
        if fault == 'silent':
            server.ended.wait()
        elif fault == 'trickle':
            self._begin(200, 10**6)
            with suppress(OSError):
                while not server.ended.wait(0.02):
                    self.wfile.write(b' ')
        elif isinstance(fault, int):
            self._send(fault, json.dumps({'error': self.headers['authorization']}).encode())
        elif isinstance(fault, bytes):
            self._send(200, fault)
        elif fault != 'hang up':
            texts = enumerate(body.get('input', ()))
            vectors = [{'index': at, 'embedding': server.embed(text)} for at, text in texts]
            self._send(
                200, json.dumps({'data': vectors} if vectors else server.chat(body)).encode()
            )

    def _begin(self, status, length):
        self.send_response(status)
        self.send_header('content-type', 'application/json')
        self.send_header('content-length', str(length))
        self.send_header('location', self.server.location)
        self.end_headers()

    def _send(self, status, data):
        self._begin(status, len(data))
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def start_server():
    pytest.importorskip('openai')
    started = []

    def start():
        started.append(FakeServer())
        threading.Thread(target=started[-1].serve_forever, args=(0.01,), daemon=True).start()
        return started[-1]

    yield start
    for server in started:
        server.ended.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start_server, monkeypatch):
    monkeypatch.setattr('memory_node.engine.backlog._PAUSE_AFTER_FAILURE', 0.02)
    return start_server()


@pytest.fixture
def open_with_model(open_memory, server, clock):
    def make(**settings):
        usual = {'language_url': server.url, 'language_model': 'chat', 'language_timeout': 60}
        return open_memory(clock=clock, **usual | settings)

    return make
