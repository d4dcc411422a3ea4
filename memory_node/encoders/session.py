"""One ONNX graph on the best provider that works, and its output as a unit vector."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import validation
from memory_node.errors import InvalidInputError, ModelError
from memory_node.validation import Vector

# Read when the library loads. A robot's memory must not call home.
os.environ.setdefault('ORT_DISABLE_TELEMETRY', '1')

import onnxruntime

_PROVIDERS = {
    'tensorrt': 'TensorrtExecutionProvider',
    'cuda': 'CUDAExecutionProvider',
    'cpu': 'CPUExecutionProvider',
}
_DTYPES = {
    'tensor(float)': np.float32,
    'tensor(float16)': np.float16,
    'tensor(int32)': np.int32,
    'tensor(int64)': np.int64,
    'tensor(bool)': np.bool_,
}
_FATAL_ONLY = 4  # Errors come back as exceptions, so logging them would say each twice.


def gpu_providers() -> list[str]:
    """Return the GPU providers in this build of onnxruntime, the fastest first."""
    present = onnxruntime.get_available_providers()
    return [name for name in ('tensorrt', 'cuda') if _PROVIDERS[name] in present]


def one_line(error: BaseException) -> str:
    """Return a library's error as one short line."""
    return ' '.join(str(error).split())[:400] or type(error).__name__


class Session:
    """A loaded graph. `provider` is the one in use, and `fallbacks` say why it is no better.

    Raises:
        ModelError: It does not load even on the CPU, or has no output of that name.
    """

    def __init__(
        self,
        model: Path,
        *,
        output: str,
        threads: int,
        provider: str = 'cpu',
        gpu_model: Path | None = None,
        before_engine_build: Callable[[], None] = lambda: None,
    ) -> None:
        self.path = model
        self.provider = 'cpu'
        self.fallbacks: list[str] = []
        for candidate in self._gpus_to_try(provider, gpu_model):
            if candidate == 'tensorrt':
                before_engine_build()
            try:
                self._session = _open(gpu_model or model, candidate, threads)
            except ModelError as error:
                self.fallbacks.append(f'{candidate} failed: {error}')
            else:
                self.path, self.provider = gpu_model or model, candidate
                break
        else:
            self._session = _open(model, 'cpu', threads)
        self.inputs = {node.name: node for node in self._session.get_inputs()}
        outputs = [node.name for node in self._session.get_outputs()]
        if output and output not in outputs:
            raise ModelError(f'{self.path}: {validation.unknown("output", output, outputs)}')
        self._output = output or outputs[0]

    def embed(
        self, feeds: dict[str, NDArray[Any]], pooling: str, dimension: int, used: int | None = None
    ) -> Vector:
        """Run one item, and pool the first `used` positions of its output if it has positions."""
        typed = {
            name: np.ascontiguousarray(feeds[name], _DTYPES.get(node.type))
            for name, node in self.inputs.items()
        }
        try:
            result = np.asarray(self._session.run([self._output], typed)[0], np.float32)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise ModelError(f'{self.path} failed: {one_line(error)}') from None
        if result.ndim == 2 and result.shape[1] == dimension:  # Positions, with no batch
            result = result[None]
        if result.ndim == 3 and result.size and pooling != 'none':
            rows = result[0, :used]
            result = rows.mean(axis=0) if pooling == 'mean' else rows[0 if pooling == 'cls' else -1]
        if result.size != dimension:
            raise ModelError(
                f'{self.path} gives shape {result.shape} with pooling {pooling!r}, '
                f'but dimension is {dimension} in its manifest'
            )
        try:
            return validation.unit_vector(result.ravel())
        except InvalidInputError as error:
            raise ModelError(f'{self.path} failed: its {error}') from None

    def _gpus_to_try(self, provider: str, gpu_model: Path | None) -> list[str]:
        present = gpu_providers()
        if provider not in ('auto', 'cpu', *present):
            self.fallbacks.append(f'this build of onnxruntime has no {provider} provider')
        wanted = {'cpu': [], 'cuda': ['cuda']}.get(provider, present)
        candidates = [name for name in wanted if name in present]
        if candidates and gpu_model and not gpu_model.is_file():
            self.fallbacks.append(f'{gpu_model} is missing (run `memctl models --gpu`)')
            return []
        return candidates


def _open(model: Path, provider: str, threads: int) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = provider != 'cpu'  # On a CPU it adds 5 to 9 MB for 2% at most.
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry('session.intra_op.allow_spinning', '0')
    options.add_session_config_entry('session.inter_op.allow_spinning', '0')
    names = list(_PROVIDERS)
    chain = [name for name in names[names.index(provider) :] if name in ('cpu', *gpu_providers())]
    providers = [(_PROVIDERS[name], _options(name, model)) for name in chain]
    try:
        session = onnxruntime.InferenceSession(
            str(model), options, providers=providers, enable_fallback=0
        )
    except Exception as error:  # onnxruntime's errors share no base class.
        raise ModelError(f'{model} cannot be loaded: {one_line(error)}') from None
    # Otherwise a failed run would move the session to the CPU without a word.
    session.disable_fallback()
    if session.get_providers()[0] != _PROVIDERS[provider]:
        raise ModelError('onnxruntime could not start it; check the GPU driver and its libraries')
    return session


def _options(provider: str, model: Path) -> dict[str, str]:
    if provider != 'tensorrt':
        return {}
    options = {'trt_fp16_enable': 'True', 'trt_layer_norm_fp32_fallback': 'True'}
    if os.access(model.parent, os.W_OK):  # Building an engine takes minutes, so keep it.
        options['trt_engine_cache_enable'] = 'True'
        options['trt_engine_cache_path'] = str(model.parent / 'tensorrt')
    return options
