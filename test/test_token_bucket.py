from memory_node.token_bucket import TokenBucket


def test_a_burst_is_allowed_and_then_one_each_period():
    bucket = TokenBucket(capacity=3, period=10)
    assert [bucket.take(0) for _ in range(4)] == [True, True, True, False]
    assert not bucket.take(9)
    assert bucket.take(10)
    assert not bucket.take(10)


def test_a_long_rest_gives_no_more_than_the_capacity():
    bucket = TokenBucket(capacity=2, period=1)
    assert [bucket.take(1000) for _ in range(3)] == [True, True, False]


def test_an_overdraft_is_paid_back_before_more_is_allowed():
    bucket = TokenBucket(capacity=100, period=0.01)
    bucket.spend(300, 0)
    assert not bucket.has(0, 1.9)
    assert bucket.has(0, 2.1)
