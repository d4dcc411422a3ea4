import os
import shutil
from contextlib import ExitStack

import pytest
from pages import served, settled

from memory_node.cli.main import main

_BROWSERS = ('chromium', 'chromium-browser', 'google-chrome')


@pytest.fixture(scope='session')
def chromium():
    path = os.environ.get('MEMORY_NODE_CHROMIUM') or next(
        filter(None, map(shutil.which, _BROWSERS)), None
    )
    if not path:
        pytest.skip('Chromium is not on PATH; install it, or set MEMORY_NODE_CHROMIUM to it')
    return path


@pytest.fixture(scope='module')
def browser(chromium):
    """Playwright keeps an event loop running in this thread, so it must not outlast its module."""
    api = pytest.importorskip('playwright.sync_api')
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, timeout=120_000)


@pytest.fixture
def write_report(store, tmp_path):
    """Runs memctl report on the test's store. Gives the status and the file."""

    def write(*flags, out=tmp_path / 'report.html'):
        no_models = ['--set', 'text_model=none', '--set', 'image_model=none']
        return main(['report', str(out), '--store', str(store), *no_models, *flags]), out

    return write


@pytest.fixture
def serve(store):
    """Serves the test's store, and gives the address."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(served(str(store), **options))


@pytest.fixture
def visit(browser, serve):
    """Opens an address. Any script error, dialog or request to another place fails the test.

    It asks for `serve` so that the pages close before their servers do.
    """
    troubles, contexts = [], []

    def open_page(url, *, width=1366, height=900, touch=False, zone='UTC', wait=True):
        home, size = url.partition('#')[0], {'width': width, 'height': height}
        contexts.append(
            browser.new_context(timezone_id=zone, viewport=size, has_touch=touch, is_mobile=touch)
        )
        contexts[-1].set_default_timeout(60_000)
        page = contexts[-1].new_page()

        def on_console(line):
            is_refusal = (
                home.startswith('http') and 'status of 4' in line.text
            )  # The page shows it.
            if line.type == 'error' and not is_refusal:
                troubles.append(line.text)

        page.on('request', lambda r: r.url.startswith((home, 'data:')) or troubles.append(r.url))
        page.on('pageerror', troubles.append)
        page.on('dialog', lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on('console', on_console)
        page.goto(url)
        return settled(page) if wait else page

    yield open_page
    for context in contexts:
        context.close()
    assert not troubles


@pytest.fixture
def show(visit, write_report):
    """Opens the store's report."""

    def open_report(*flags, **options):
        status, out = write_report(*flags)
        assert status == 0
        return visit(out.as_uri(), **options)

    return open_report


@pytest.fixture(params=['report', 'served'])
def either(request, show, serve, visit):
    """Opens the store's report, and in a second run of the test its live page."""
    return show if request.param == 'report' else lambda **options: visit(serve(), **options)
