import time


def until(condition, seconds=60):
    """Return the condition's value once it is true. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, 'the condition never came true'
        time.sleep(0.02)
    return value
