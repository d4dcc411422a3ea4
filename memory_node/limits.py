"""The size limits on input. Anything larger is refused with a `LimitError`."""

TEXT_BYTES = 65_536
NAME_BYTES = 256
LIST_ITEMS = 256
ATTACHMENT_BYTES = 32 * 2**20
IMAGE_PIXELS = 40_000_000
EMBEDDING_DIMENSIONS = 8192
HITS = 10_000
