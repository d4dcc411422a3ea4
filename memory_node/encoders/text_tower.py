"""Text to tokens to a vector."""

import numpy as np
from tokenizers import Tokenizer

from memory_node.encoders.manifest import Tokens
from memory_node.encoders.session import Session, one_line
from memory_node.errors import ModelError
from memory_node.validation import Vector

_OPTIONAL_INPUTS = ('attention_mask', 'token_type_ids', 'position_ids')


class TextTower:
    """A tokenizer with its graph. It takes one text a run: int8 scales span the whole batch."""

    def __init__(self, tokens: Tokens, dimension: int, session: Session) -> None:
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
            raise ModelError(f'{tokens.tokenizer} cannot be loaded: {one_line(error)}') from None
        self._tokenizer.encode_special_tokens = True  # '[SEP]' in a note is only text.
        self._tokenizer.enable_truncation(tokens.max_tokens)
        if tokens.pad_id is None:
            self._tokenizer.no_padding()
        else:
            self._tokenizer.enable_padding(length=tokens.max_tokens, pad_id=tokens.pad_id)

    def embed(self, text: str) -> Vector:
        try:
            encoding = self._tokenizer.encode(text)
        except Exception as error:  # tokenizers raises plain Exception.
            raise ModelError(f'{self._tokens.tokenizer} failed: {one_line(error)}') from None
        ids, mask = np.array([encoding.ids]), np.array([encoding.attention_mask])
        feeds = {
            self._ids_input: ids,
            'attention_mask': mask,
            'token_type_ids': np.zeros_like(ids),
            'position_ids': np.arange(ids.size)[None],
        }
        # A graph that takes no mask was trained to read its padding, as SigLIP was.
        used = int(mask.sum()) if 'attention_mask' in self.session.inputs else None
        return self.session.embed(feeds, self._tokens.pooling, self._dimension, used or None)
