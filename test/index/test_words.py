import pytest

from memory_node.index.postings import Postings


@pytest.mark.parametrize(
    ('query', 'right', 'wrong'),
    [
        ('blocking pallets', 'A pallet blocked it', 'A pallet arrived'),
        ('shelf', 'Two shelves fell', 'A shell fell'),
        ('cafe', 'Parked at the Café', 'Parked at the gate'),
        ('dock 2', 'DOCK_02 is free', 'dock 3 is 2.5 m away'),
        ('aisle A', 'spill in aisle A', 'spill in aisle B'),
        ("operator's badge", 'the badge of an operator', 'the badge of a visitor'),
        ('托盘', '北走廊被托盘挡住了', '充电站空闲'),
        ('箱', '地上有一个纸箱', '充电站空闲'),
        ('パレット', '通路にパレットがあります', '通路に台車があります'),
        ('팔레트', '복도에 팔레트가 있습니다', '복도에 지게차가 있습니다'),
        ('поддон', 'Поддон в проходе', 'Ящик в проходе'),
    ],
)
def test_words_find_their_forms_and_not_their_neighbours(memory, query, right, wrong):
    memory.remember_many([{'text': wrong}, {'text': right}])
    assert [(hit.episode.text, hit.matches) for hit in memory.recall(query).hits] == [
        (right, True),
        (wrong, False),
    ]


def test_postings_stay_right_through_much_reuse_of_slots():
    postings = Postings()
    for turn in range(5000):
        postings.remove(turn % 50)
        postings.add(turn % 50, {'all': (1, 0), f'only{turn}': (2, 7)})
    assert sorted(postings.find('all')[0]) == list(range(50))
    assert [found.tolist() for found in postings.find('only4999')] == [[49], [2], [7]]
    assert len(postings.find('only10')[0]) == 0
    assert len(postings._entries) < 1200
