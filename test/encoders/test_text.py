from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from memory_node.encoders import cache
from memory_node.errors import ModelError


@pytest.mark.parametrize(
    ('keys', 'direction'),
    [
        ({}, [2, 1, 1]),
        ({'pooling': 'cls'}, [1, 0, 0]),
        ({'pooling': 'last'}, [0, 0, 1]),
        ({'max_tokens': 3}, [2, 1, 0]),
        ({'max_tokens': 8, 'pad_id': 1}, [2, 1, 1]),
        ({'max_tokens': 8, 'pad_id': 1, 'pooling': 'last'}, [0, 0, 1]),
    ],
)
def test_tokens_are_pooled_as_the_manifest_says(tiny, open_encoders, keys, direction):
    vector = open_encoders(text_model=tiny.text(**keys)).text.embed('red red green blue')
    assert vector.dtype == np.float32
    assert vector == pytest.approx(direction / np.linalg.norm(direction))


def test_a_graph_that_takes_no_mask_reads_its_padding(tiny, open_encoders):
    tiny.text_graph(inputs=['ids'])
    text = open_encoders(text_model=tiny.text(max_tokens=4, pad_id=1, pooling='last')).text
    assert text.embed('red') == pytest.approx([0, 1, 0])


def test_queries_and_documents_get_their_own_prefixes(tiny, open_encoders):
    manifest = tiny.text(query_prefix='green ', document_prefix='blue ', pooling='cls')
    text = open_encoders(text_model=manifest).text
    assert (text.embed_query('red').argmax(), text.embed('red').argmax()) == (1, 2)


def test_the_cache_drops_the_query_used_longest_ago(tiny, open_encoders, monkeypatch):
    monkeypatch.setattr(cache, 'MAX_CACHED_QUERIES', 2)
    text = open_encoders(text_model=tiny.text()).text
    red, _, again, _ = map(text.embed_query, ['red', 'green', 'red', 'blue'])
    assert red is again is text.cached_query('red')
    assert text.cached_query('green') is None
    assert not red.flags.writeable


def test_the_first_of_many_threads_loads_the_model(tiny, open_encoders):
    encoders = open_encoders(text_model=tiny.text())
    assert encoders.status()['text_provider'] == 'not loaded'
    with ThreadPoolExecutor(6) as pool:
        vectors = list(pool.map(encoders.text.embed, ['red', 'green', 'blue'] * 20))
    assert np.argmax(vectors, axis=1).tolist() == [0, 1, 2] * 20
    assert encoders.status()['text_provider'] == 'cpu'


@pytest.mark.parametrize(
    ('keys', 'text', 'cause'),
    [
        ({'dimension': 4}, 'red', 'dimension is 4'),
        ({'pooling': 'none'}, 'red blue', r'shape \(1, 2, 3\)'),
        ({'output': 'outt'}, 'red', "did you mean 'out'"),
        ({'model': 'tokenizer.json'}, 'red', 'tokenizer.json cannot be loaded'),
        ({'tokenizer': 'text.onnx'}, 'red', 'text.onnx cannot be loaded'),
        ({}, 'mauve', 'all zeros'),
    ],
)
def test_a_model_that_fails_says_why(tiny, open_encoders, keys, text, cause):
    with pytest.raises(ModelError, match=cause):
        open_encoders(text_model=tiny.text(**keys)).text.embed(text)


def test_a_failed_load_is_a_warning_until_the_model_is_mended(tiny, open_encoders, monkeypatch):
    monkeypatch.setattr(cache, 'RETRY_SECONDS', 0)
    (tiny.folder / 'text.onnx').write_bytes(b'broken')
    encoders = open_encoders(text_model=tiny.text())
    with pytest.raises(ModelError):
        encoders.text.load()
    assert 'text.onnx cannot be loaded' in encoders.warnings()[0]
    tiny.text_graph()
    encoders.text.load()
    assert encoders.warnings() == []
