from flowwarden.bounded import put_newest


def test_the_oldest_make_way_and_few_more_than_must():
    for most in (3, 1000):
        table = {}
        for key in range(5 * most):
            put_newest(table, key, None, most)
            assert min(key + 1, 0.99 * most) <= len(table) <= most
        assert list(table) == list(range(5 * most - len(table), 5 * most))
