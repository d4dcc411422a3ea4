import pytest

from benchmarks.radio import Radio


class Fleet(Radio):
    def __init__(self, open_memory, folder):
        super().__init__()
        self._open, self._folder = open_memory, folder

    def robot(self, name, *, join=True, **settings):
        memory = self._open(path=self._folder / name, **settings)
        if join:
            self.join(memory)
        return memory

    def only(self, *pairs):
        self.reaches = lambda *pair: pair in pairs or pair[::-1] in pairs

    def heal(self):
        self.reaches = lambda *pair: True

    def stop(self, memory):
        self.leave(memory)
        memory.close()

    def fetch(self, memory, id, *names):
        order = self.replicas[memory].download(id, names)
        self.run(8)
        assert order.done.is_set()

    def figure(self, memory, name):
        return self.replicas[memory].stats()[name]


@pytest.fixture
def fleet(open_memory, tmp_path):
    return Fleet(open_memory, tmp_path)
