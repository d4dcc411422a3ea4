"""A second reading of a question, by the user's language model."""

from memory_node.language.reading import second_reading

__all__ = ['second_reading']
