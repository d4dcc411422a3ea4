from memory_node import Pose
from memory_node.cli.main import main


def test_the_node_loads_its_file_and_memctl_reloads_it_through_the_node(
    start_node, client, store, tmp_path
):
    file = tmp_path / 'site.yaml'
    file.write_text('places: {aisle: {polygon: [[0, 0], [20, 0], [20, 2], [0, 2]]}}')
    start_node(places_file=str(file))
    client.remember('a pallet', pose=Pose(10, 3))
    assert client.recall('pallet', near='aisle').verdict == 'none'
    file.write_text('places: {aisle: {polygon: [[0, 0], [20, 0], [20, 4], [0, 4]]}}')
    no_models = ['--set', 'text_model=none', '--set', 'image_model=none']
    assert main(['places', str(file), '--store', str(store), *no_models]) == 0
    assert client.recall('pallet', near='aisle').verdict == 'found'
    assert client.recall(kinds='place').count == 1
