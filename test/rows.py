from memory_node.memory import engine_of


def row_of(memory, id):
    with engine_of(memory).reader.snapshot() as snapshot:
        return snapshot.find(id)


def record_of(memory, id):
    return engine_of(memory).reader.records.read(row_of(memory, id))
