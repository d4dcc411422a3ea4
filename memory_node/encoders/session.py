"""Running an ONNX model on the best execution provider that works, with its tokenizer if any.

Importing this loads onnxruntime, so the encoders import it only when they load a model.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import validation
from memory_node.encoders.manifest import Tokens
from memory_node.errors import InvalidInputError, ModelError
from memory_node.validation import Vector

# Read when the library loads. The node must send no telemetry.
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
_OPTIONAL_INPUTS = ('attention_mask', 'token_type_ids', 'position_ids')
_FATAL_ONLY = 4  # Errors come back as exceptions, so logging them would repeat them.


def gpu_providers() -> list[str]:
    """Return the GPU providers in this build of onnxruntime, the fastest first."""
    present = onnxruntime.get_available_providers()
    return [name for name in ('tensorrt', 'cuda') if _PROVIDERS[name] in present]


def _one_line(error: BaseException) -> str:
    """Return a library's error as one short line."""
    return ' '.join(str(error).split())[:400] or type(error).__name__


class OnnxSession:
    """A loaded graph. `provider` is the one in use, and `fallbacks` say why no faster one is.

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
        self.outputs = outputs = [node.name for node in self._session.get_outputs()]
        if output and output not in outputs:
            raise ModelError(f'{self.path}: {validation.unknown("output", output, outputs)}')
        self._output = output or outputs[0]

    def run(self, feeds: dict[str, NDArray[Any]], *others: str) -> list[NDArray[np.float32]]:
        """Return the graph's output as it is, and then some `others` of its outputs."""
        typed = {
            name: np.ascontiguousarray(feeds[name], _DTYPES.get(node.type))
            for name, node in self.inputs.items()
        }
        try:
            results = self._session.run([self._output, *others], typed)
            return [np.asarray(result, np.float32) for result in results]
        except Exception as error:  # onnxruntime's errors share no base class.
            raise ModelError(f'{self.path} failed: {_one_line(error)}') from None

    def embed(
        self, feeds: dict[str, NDArray[Any]], pooling: str, dimension: int, used: int | None = None
    ) -> Vector:
        """Run one item, and pool the first `used` positions of its output if it has positions."""
        return self.pooled(self.run(feeds)[0], pooling, dimension, used)

    def pooled(
        self, result: NDArray[Any], pooling: str, dimension: int, used: int | None = None
    ) -> Vector:
        """Turn an output into a unit vector."""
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


class TextTower:
    """A tokenizer and its graph. Texts are not batched, since a batch shares its int8 scales."""

    def __init__(self, tokens: Tokens, dimension: int, session: OnnxSession) -> None:
        from tokenizers import Tokenizer  # Not for a process that embeds only images

        self.session = session
        self._tokens = tokens
        self._dimension = dimension
        others = [name for name in session.inputs if name not in _OPTIONAL_INPUTS]
        if len(others) != 1:
            raise ModelError(
                f'{session.path} has the inputs {", ".join(session.inputs)}; a text model takes '
                f'token ids and at most {", ".join(_OPTIONAL_INPUTS)}'
            )
        self._ids_input = others[0]
        try:
            self._tokenizer = Tokenizer.from_file(str(tokens.tokenizer))
        except Exception as error:  # tokenizers raises plain Exception.
            raise ModelError(f'{tokens.tokenizer} cannot be loaded: {_one_line(error)}') from None
        self._tokenizer.encode_special_tokens = True  # '[SEP]' in a note is only text.
        self._tokenizer.enable_truncation(tokens.max_tokens)
        if tokens.pad_id is None:
            self._tokenizer.no_padding()
        else:
            self._tokenizer.enable_padding(length=tokens.max_tokens, pad_id=tokens.pad_id)

    def embed(self, text: str) -> Vector:
        return self._run(text)[0]

    def embed_split(self, words: list[str]) -> tuple[Vector, Vector]:
        """Return the vector of some words, and for each the unit mean of its tokens' outputs."""
        whole, outputs, owners = self._run(words)
        rows = np.zeros((len(words), self._dimension), np.float32)
        if outputs.size == len(owners) * self._dimension:
            for owner, output in zip(owners, outputs.reshape(len(owners), -1), strict=True):
                if owner is not None:
                    rows[owner] += output
        return whole, rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)

    def has_token(self, word: str) -> bool:
        """Tell whether a word is one token."""
        return sum(self._tokenizer.encode(word, add_special_tokens=False).attention_mask) == 1

    def _run(self, text: str | list[str]) -> tuple[Vector, NDArray[Any], list[int | None]]:
        """Return the pooled vector, the graph's output, and the word that each token is of."""
        try:
            encoding = self._tokenizer.encode(text, is_pretokenized=isinstance(text, list))
        except Exception as error:  # tokenizers raises plain Exception.
            raise ModelError(f'{self._tokens.tokenizer} failed: {_one_line(error)}') from None
        ids, mask = np.array([encoding.ids]), np.array([encoding.attention_mask])
        feeds = {
            self._ids_input: ids,
            'attention_mask': mask,
            'token_type_ids': np.zeros_like(ids),
            'position_ids': np.arange(ids.size)[None],
        }
        # A graph that takes no mask was trained to read its padding, as SigLIP was.
        used = int(mask.sum()) if 'attention_mask' in self.session.inputs else None
        outputs = self.session.run(feeds)[0]
        pooled = self.session.pooled(outputs, self._tokens.pooling, self._dimension, used or None)
        return pooled, outputs, encoding.word_ids

    def embed_mean(self, texts: Sequence[str]) -> Vector:
        """Return the unit vector along the mean of those of some texts."""
        return validation.unit_vector(np.sum([self.embed(text) for text in texts], axis=0))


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
        raise ModelError(f'{model} cannot be loaded: {_one_line(error)}') from None
    # Otherwise a failed run would move the session to the CPU silently.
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
