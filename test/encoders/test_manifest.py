import pytest

from memory_node.encoders.manifest import read_manifest
from memory_node.errors import ModelError


@pytest.mark.parametrize(
    ('kind', 'keys', 'cause'),
    [
        ('text', {'poolling': 'cls'}, "unknown key 'poolling'; did you mean 'pooling'"),
        ('text', {'kind': None, 'knid': 'text'}, "did you mean 'kind'"),
        ('text', {'kind': None}, 'kind is missing'),
        ('text', {'kind': 'smell'}, "unknown kind 'smell'"),
        ('text', {'dimension': None}, 'dimension is missing'),
        ('text', {'dimension': '3'}, 'dimension must be a number'),
        ('text', {'pooling': 'max'}, "unknown pooling 'max'"),
        ('text', {'match_cosine': float('nan')}, 'match_cosine must be finite'),
        ('text', {'model': 'absent.onnx'}, 'model names .*absent.onnx'),
        ('text', {'format': 2, 'new_key': 1}, 'format is 2'),
        ('text', {'sizes': {'text.onnx': 5}}, 'text.onnx is .* bytes, but sizes says 5'),
        ('image', {'std': [1, 0, 1]}, 'std must be at least'),
        ('image', {'mean': [1, 2]}, 'mean must be one number or three'),
        ('image', {'words': {'promt': '{}'}}, "did you mean 'words.prompt'"),
        ('image', {'words': {'prompt': 'a photo'}}, 'words.prompt must hold'),
    ],
)
def test_a_bad_manifest_is_refused_naming_the_file_and_the_key(tiny, kind, keys, cause):
    path = getattr(tiny, kind)(**keys)
    with pytest.raises(ModelError, match=cause) as refusal:
        read_manifest(path)
    assert str(path) in str(refusal.value)


@pytest.mark.parametrize('content', [b'', b'{"kind": ', b'[1]', b'\x80\x81\x82'])
def test_a_file_that_is_no_json_object_is_refused(tmp_path, content):
    (tmp_path / 'manifest.json').write_bytes(content)
    with pytest.raises(ModelError, match=r'manifest\.json.*JSON'):
        read_manifest(tmp_path / 'manifest.json')


def test_a_bom_crlf_and_either_way_of_writing_a_number_are_accepted(tiny):
    path = tiny.text(match_cosine=1, dimension=3.0)
    path.write_bytes(b'\xef\xbb\xbf' + path.read_bytes().replace(b', ', b',\r\n'))
    manifest = read_manifest(path)
    assert (manifest.match_cosine, manifest.dimension) == (1.0, 3)
