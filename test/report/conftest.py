import os
import shutil

import pytest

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
def show(browser, write_report):
    """Opens the store's report. Any error, dialog or request to the network fails the test."""
    troubles = []
    context = browser.new_context(timezone_id='UTC', offline=True)
    context.set_default_timeout(60_000)

    def open_page(*flags, width=1366):
        status, out = write_report(*flags)
        assert status == 0
        page = context.new_page()
        page.set_viewport_size({'width': width, 'height': 900})

        def on_request(request):
            if request.url != out.as_uri() and not request.url.startswith('data:'):
                troubles.append(request.url)

        page.on('request', on_request)
        page.on('pageerror', troubles.append)
        page.on('dialog', lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on('console', lambda line: line.type == 'error' and troubles.append(line.text))
        page.goto(out.as_uri())
        return page

    yield open_page
    context.close()
    assert not troubles
