import sys

import pytest

from memory_node import Config, InvalidInputError, ModelError
from memory_node.encoders.server import Server


@pytest.fixture
def client(server):
    client = Server(server.url, 60)
    yield client
    client.close()


@pytest.fixture
def open_remote(open_with_model):
    def make(**settings):
        return open_with_model(**{'language_model': '', 'text_model': 'server:embed'} | settings)

    return make


@pytest.mark.parametrize(
    'settings',
    [
        {'language_model': 'chat'},
        {'text_model': 'server:embed'},
        {'text_model': 'server:', 'language_url': 'http://127.0.0.1/v1'},
        {'language_url': '127.0.0.1:8080'},
        {'language_url': 'http://127.0.0.1:port'},
        {'language_url': 'http://me:hunter2@127.0.0.1/v1'},
        {'language_url': 'http://127.0.0.1/v1?key=hunter2'},
    ],
)
def test_a_model_needs_a_plain_address(settings):
    with pytest.raises(InvalidInputError) as refusal:
        Config(**settings)
    assert 'hunter2' not in str(refusal.value)


def test_the_environment_neither_redirects_a_request_nor_adds_to_it(
    client, server, start_server, monkeypatch
):
    other = start_server()
    for name in ('OPENAI_BASE_URL', 'HTTP_PROXY', 'http_proxy', 'ALL_PROXY'):
        monkeypatch.setenv(name, other.url)
    for name in ('NO_PROXY', 'no_proxy', 'MEMORY_NODE_API_KEY'):
        monkeypatch.delenv(name, raising=False)
    for name in ('API_KEY', 'ADMIN_KEY', 'ORG_ID', 'PROJECT_ID'):
        monkeypatch.setenv(f'OPENAI_{name}', 'private')
    monkeypatch.setenv('OPENAI_CUSTOM_HEADERS', 'X-Token: private')
    client.embed('embed', ['a text'])
    ((headers, _),) = server.requests
    assert (other.requests, 'private' in str(headers), 'authorization' in headers) == ([], 0, 0)


def test_a_redirect_is_not_followed(client, server, start_server):
    other = start_server()
    server.fault, server.location = 307, f'{other.url}/embeddings'
    with pytest.raises(ModelError, match='HTTP 307'):
        client.embed('embed', ['a text'])
    assert other.requests == []


def test_the_key_is_sent_and_never_shown(client, server, monkeypatch, caplog):
    monkeypatch.setenv('MEMORY_NODE_API_KEY', 'hunter2')
    server.fault = 401
    with caplog.at_level('INFO'), pytest.raises(ModelError, match='HTTP 401') as failure:
        client.embed('embed', ['a text'])
    assert server.requests[0][0]['authorization'] == 'Bearer hunter2'
    assert 'hunter2' not in str(failure.value) + caplog.text


def test_without_the_extra_the_error_names_it(client, monkeypatch):
    monkeypatch.setitem(sys.modules, 'openai', None)
    with pytest.raises(ModelError, match=r'memory_node\[llm\]'):
        client.embed('embed', ['a text'])


@pytest.mark.parametrize('vector', ['[]', '[0, 0]', '[NaN, 1]', '"text"', 'null'])
def test_a_bad_embedding_is_a_failure_of_the_model(client, server, vector):
    server.fault = b'{"data": [{"index": 0, "embedding": %s}]}' % vector.encode()
    with pytest.raises(ModelError):
        client.embed('embed', ['a text'])


@pytest.mark.parametrize('shared', [0, 2], ids=['spread out', 'all cosines high'])
def test_recall_by_meaning_fits_its_threshold_to_the_model(open_remote, server, shared):
    server.synonyms, server.shared = {'sofa': 'couch'}, shared
    memory = open_remote()
    couch, _ = memory.remember_many([{'text': 'couch'}, {'text': 'forklift'}])
    memory.flush()
    assert [hit.episode.id for hit in memory.recall('sofa').hits if hit.matches] == [couch]
    assert memory.recall('giraffe').count == 0


def test_each_model_has_a_space_of_its_own(open_remote):
    spaces = []
    for name in ('server:one', 'server:two'):
        with open_remote(text_model=name) as memory:
            memory.remember('couch', key='once')
            memory.flush()
            spaces += memory.stats()['spaces']
    assert [space[:10] for space in spaces] == ['server-one', 'server-two']


def test_a_model_that_was_swapped_under_its_name_is_skipped(open_remote, server):
    with open_remote() as memory:
        memory.remember('couch')
        memory.flush()
    server.dimension = 8
    answer = open_remote().recall('couch')
    assert (answer.verdict, '8 dimensions, not 256' in answer.skipped[0]) == ('found', True)


@pytest.mark.timeout(60)
def test_a_silent_server_holds_up_no_write_and_no_recall_with_a_deadline(open_remote, server):
    memory = open_remote(language_timeout=3600, drives=['leaks'])
    memory.remember('couch')
    memory.flush()
    server.fault = 'silent'
    note = memory.remember('forklift', durable=True)
    answer = memory.recall('forklift', deadline=0.05)
    assert (answer.hits[0].episode.id, len(answer.skipped)) == (note, 1)
    memory.close()


def test_after_one_timeout_recalls_go_by_words_without_waiting(open_remote, server):
    with open_remote() as memory:
        memory.remember('couch')
        memory.flush()
    server.fault, server.requests = 'silent', []
    memory = open_remote(language_timeout=0.3)
    assert memory.recall('couch').verdict == 'found'
    answer = memory.recall('sofa')
    assert (answer.verdict, 'did not answer' in answer.skipped[0]) == ('uncertain', True)
    assert len(server.requests) <= 1
