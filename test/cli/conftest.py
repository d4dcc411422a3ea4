import json

import pytest

from memory_node.cli.main import main


@pytest.fixture
def memctl(store, capsys):
    """Runs memctl on the test's store, without models. Gives the status, output and errors."""

    def run(*words):
        no_models = ['--set', 'text_model=none', '--set', 'image_model=none']
        try:
            status = main([*map(str, words), '--store', str(store), *no_models])
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        return status, json.loads(out) if '--json' in words and out else out, err

    return run
