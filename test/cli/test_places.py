from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / 'config' / 'example_places.yml'


def test_places_are_loaded_into_a_new_store_and_then_left_alone(memctl):
    assert len(memctl('places', EXAMPLE, '--json')[1]['added']) == 4
    assert '4 unchanged' in memctl('places', '--set', f'places_file={EXAMPLE}')[1]


def test_a_bad_file_leaves_no_store(memctl, store, tmp_path):
    (tmp_path / 'site.yaml').write_text('places: {dock: {x: 1}}')
    status, _, error = memctl('places', tmp_path / 'site.yaml')
    assert status == 1 and "site.yaml: line 1, place 'dock'" in error
    assert not store.exists()
