"""The report: a memory as one HTML file, which needs no network."""

from memory_node.report.contents import gather
from memory_node.report.document import render

__all__ = ['gather', 'render']
