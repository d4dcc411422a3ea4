"""The pre-norm transformer that SigLIP and OWL-ViT share, read from a safetensors file."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors import safe_open

from memory_node.encoders.convert.graph import Float16Layers, Weights

HEAD_WIDTH = 64


class Checkpoint:
    """A safetensors file, opened anew for each tensor: mapped pages count as resident memory."""

    def __init__(self, path: Path, on_read: Callable[[int], None] = lambda size: None) -> None:
        self._path = path
        self._on_read = on_read
        with safe_open(path, 'np') as file:
            self.names = set(file.keys())

    def __getitem__(self, name: str) -> Weights:
        with safe_open(self._path, 'np') as file:
            tensor: Weights = file.get_tensor(name)
        self._on_read(tensor.nbytes)
        return tensor

    def pair(self, name: str) -> tuple[Weights, Weights]:
        return self[f'{name}.weight'], self[f'{name}.bias']

    def blocks(self, tower: str) -> list[str]:
        """Return the names of a tower's blocks, from the first to the last."""
        names = (f'{tower}.encoder.layers.{depth}' for depth in itertools.count())
        return list(itertools.takewhile(lambda name: f'{name}.mlp.fc1.bias' in self.names, names))


@dataclass(frozen=True)
class Transformer:
    """Adds a checkpoint's layers to a graph, by their names in Hugging Face's transformers."""

    layers: Float16Layers
    checkpoint: Checkpoint
    width: int
    epsilon: float
    activation: Callable[[str], str]

    def block(self, block: str, x: str, emphasis: str = '') -> str:
        return self.with_mlp(block, self.with_attention(block, x, emphasis))

    def with_attention(self, block: str, x: str, emphasis: str = '') -> str:
        normed = self.norm(f'{block}.layer_norm1', x)
        query, key, value = (self.linear(f'{block}.self_attn.{p}_proj', normed) for p in 'qkv')
        mixed = self.attention(query, key, value, emphasis)
        return self.layers.graph.node('Add', x, self.linear(f'{block}.self_attn.out_proj', mixed))

    def with_mlp(self, block: str, x: str, norm: str = 'layer_norm2') -> str:
        hidden = self.activation(self.linear(f'{block}.mlp.fc1', self.norm(f'{block}.{norm}', x)))
        hidden = self.layers.spiky_linear(hidden, *self.checkpoint.pair(f'{block}.mlp.fc2'))
        return self.layers.graph.node('Add', x, hidden)

    def attention(self, query: str, key: str, value: str, emphasis: str = '') -> str:
        heads = self.width // HEAD_WIDTH
        return self.layers.attention(query, key, value, heads, self.width, emphasis)

    def linear(self, name: str, x: str) -> str:
        return self.layers.linear(x, *self.checkpoint.pair(name))

    def norm(self, name: str, x: str) -> str:
        scale, shift = map(self.layers.floats, self.checkpoint.pair(name))
        return self.layers.graph.node('LayerNormalization', x, scale, shift, epsilon=self.epsilon)
