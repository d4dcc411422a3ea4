"""llama.cpp's server on loopback, with a small chat model and a small embedding model.

Both are converted here from their publishers' weights, as llama.cpp's converter needs PyTorch.
Run this file to prepare them in a folder.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download

from memory_node.encoders.server import Server
from memory_node.errors import ModelError

CHAT, EMBEDDING = 'smollm2', 'minilm'
KEY = 'a-key-for-tests'
_PRESETS = f"""
[{CHAT}]
model = {{folder}}/{CHAT}.gguf
ctx-size = 2048
[{EMBEDDING}]
model = {{folder}}/{EMBEDDING}.gguf
embeddings = true
ctx-size = 512
"""


def _download(repository):
    folder = Path(snapshot_download(repository, allow_patterns=['*.json', 'model.safetensors']))
    config, tokenizer = (
        json.loads((folder / f'{name}.json').read_text()) for name in ('config', 'tokenizer')
    )
    vocabulary = tokenizer['model']['vocab']
    return folder, config, sorted(vocabulary, key=vocabulary.get), tokenizer['added_tokens']


def _tensors(folder):
    for name, tensor in safetensors.deserialize((folder / 'model.safetensors').read_bytes()):
        if tensor['dtype'] == 'BF16':  # The upper half of a float32
            wide = np.frombuffer(tensor['data'], np.uint16).astype(np.uint32) << 16
            yield name, wide.view(np.float32).reshape(tensor['shape'])
        elif tensor['dtype'] == 'F32':
            yield name, np.frombuffer(tensor['data'], np.float32).reshape(tensor['shape'])


def _writer(path, architecture, config, tokens, added):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(config['max_position_embeddings'])
    writer.add_embedding_length(config['hidden_size'])
    writer.add_feed_forward_length(config['intermediate_size'])
    writer.add_block_count(config['num_hidden_layers'])
    writer.add_head_count(config['num_attention_heads'])
    writer.add_token_list(tokens)
    special, kinds = {one['id'] for one in added}, gguf.TokenType
    writer.add_token_types(
        [kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(tokens))]
    )
    return writer


def _write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _convert_chat(path):
    folder, config, tokens, added = _download('HuggingFaceTB/SmolLM2-360M-Instruct')
    writer = _writer(path, 'llama', config, tokens, added)
    writer.add_head_count_kv(config['num_key_value_heads'])
    writer.add_layer_norm_rms_eps(config['rms_norm_eps'])
    writer.add_rope_freq_base(config['rope_theta'])
    writer.add_tokenizer_model('gpt2')
    writer.add_tokenizer_pre('smollm')
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config['num_hidden_layers'])
    half = config['hidden_size'] // config['num_attention_heads'] // 2
    for name, weights in _tensors(folder):
        if name.endswith(('q_proj.weight', 'k_proj.weight')):  # Its rotation pairs neighbours.
            by_head = weights.reshape(-1, 2, half, weights.shape[1])
            weights = by_head.swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType['Q8_0' if weights.ndim == 2 else 'F32']
        packed = gguf.quantize(weights, kind)
        writer.add_tensor(names.get_name(name, ('.weight',)), packed, raw_dtype=kind)
    _write(writer)


def _convert_embedding(path):
    folder, config, tokens, added = _download('sentence-transformers/all-MiniLM-L6-v2')
    # WordPiece marks what continues a word, and llama.cpp what starts one.
    tokens = [
        token if token[0] + token[-1] == '[]' else token[2:] if token[:2] == '##' else f'▁{token}'
        for token in tokens
    ]
    writer = _writer(path, 'bert', config, tokens, added)
    writer.add_layer_norm_eps(config['layer_norm_eps'])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config['type_vocab_size'])
    writer.add_tokenizer_model('bert')
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config['num_hidden_layers'])
    for name, weights in _tensors(folder):
        if not name.startswith('pooler.'):
            writer.add_tensor(names.get_name(name, ('.weight', '.bias')), weights)
    _write(writer)


def prepare(folder):
    """Download and convert the models that a folder lacks."""
    for name, convert in ((CHAT, _convert_chat), (EMBEDDING, _convert_embedding)):
        if not (folder / f'{name}.gguf').exists():
            convert(folder / 'partial')
            (folder / 'partial').replace(folder / f'{name}.gguf')


@contextmanager
def serving(folder, work):
    """Run the llama.cpp that is installed in `folder`, and yield its URL once it answers."""
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    (work / 'presets.ini').write_text(_PRESETS.format(folder=folder))
    command = [folder / 'bin' / 'llama-server', '--models-preset', work / 'presets.ini']
    command += ['--host', '127.0.0.1', '--port', str(port), '--api-key', KEY, '--offline']
    command += ['--threads', '1', '--parallel', '1']
    alone = {'OMP_NUM_THREADS': '1', 'MKL_NUM_THREADS': '1', 'HOME': str(work)}
    with (work / 'llama.log').open('w') as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env=alone, start_new_session=True
        )
    url = f'http://127.0.0.1:{port}/v1'
    try:
        _wait_for(url, process, work / 'llama.log')
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # It has a child for each model.
        process.wait()


def _wait_for(url, process, log):
    server, until = Server(url, 60), time.monotonic() + 120
    try:
        while process.poll() is None and time.monotonic() < until:
            with suppress(ModelError):
                server.embed(EMBEDDING, ['ready'])
                server.chat(CHAT, [{'role': 'user', 'content': 'Ready?'}], {'type': 'boolean'})
                return
            time.sleep(0.5)
    finally:
        server.close()
    raise RuntimeError(f'llama-server did not come up:\n{log.read_text()[-3000:]}')


if __name__ == '__main__':
    prepare(Path(sys.argv[1]))
