"""The choice of provider. The GPU providers are only claimed to be there, so they never start."""

import pytest

from memory_node.encoders import session
from memory_node.encoders.session import OnnxSession

pytestmark = pytest.mark.skipif(bool(session.gpu_providers()), reason='needs a CPU-only build')


@pytest.fixture
def gpu_build(monkeypatch):
    monkeypatch.setattr(session, 'gpu_providers', lambda: ['tensorrt', 'cuda'])


def load(tiny, provider, gpu_model=None):
    model = tiny.folder / 'image.onnx'
    return OnnxSession(model, output='', threads=1, provider=provider, gpu_model=gpu_model)


def test_auto_with_no_gpu_provider_is_no_fallback(tiny):
    loaded = load(tiny, 'auto')
    assert (loaded.provider, loaded.fallbacks) == ('cpu', [])


def test_cpu_is_kept_to_even_with_a_gpu_provider(tiny, gpu_build):
    assert load(tiny, 'cpu').fallbacks == []


@pytest.mark.filterwarnings('ignore:Specified provider')
def test_the_silent_fallback_of_onnxruntime_is_noticed(tiny, gpu_build):
    loaded = load(tiny, 'auto')
    assert loaded.provider == 'cpu'
    assert [reason.split()[0] for reason in loaded.fallbacks] == ['tensorrt', 'cuda']


def test_a_missing_float16_file_is_a_fallback_that_says_how_to_get_it(tiny, gpu_build):
    loaded = load(tiny, 'auto', tiny.folder / 'half.onnx')
    assert loaded.provider == 'cpu'
    assert 'half.onnx is missing (run `memctl models --gpu`)' in loaded.fallbacks[0]
