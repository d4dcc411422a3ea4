"""The manual's links resolve, and it lists the whole public surface."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

import memory_node
from memory_node import Config

ROOT = Path(__file__).parents[1]
DOCS = ROOT / 'docs'
README = ROOT / 'README.md'
PAGES = sorted(DOCS.glob('*.md'))
CITING = ('memory_node/**/*.py', 'benchmarks/**/*.py', 'config/*', 'msg/*', 'srv/*', 'package.xml')


def prose(page):
    """Return a page without its code blocks, whose comments look like headings."""
    return re.sub(r'^```.*?^```', '', page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return [link for link in re.findall(r'\]\(([^)\s]+)\)', prose(page)) if '://' not in link]


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r'^#+ (.+)', prose(page), flags=re.MULTILINE)
    return {re.sub(r'[^\w -]', '', heading.lower()).replace(' ', '-') for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition('#')
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize(
    'page',
    [README, *PAGES],
    ids=lambda page: page.name,
)
def test_every_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_every_page_that_the_source_cites_exists():
    broken = [
        (str(file.relative_to(ROOT)), link)
        for pattern in CITING
        for file in ROOT.glob(pattern)
        if file.is_file()
        for link in re.findall(r'docs/\w+\.md(?:#[\w-]+)?', file.read_text())
        if not resolves(link, README)
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES if f'docs/{page.name}' not in links(README)] == []


def test_the_docs_list_every_setting_and_every_public_name():
    parameters = (DOCS / 'parameters.md').read_text()
    assert [f.name for f in fields(Config) if f'`{f.name}`' not in parameters] == []
    reference = (DOCS / 'reference.md').read_text()
    assert [name for name in memory_node.__all__ if f'`{name}' not in reference] == []
