from itertools import islice

from flue_client.core.backoff import Backoff


def test_pauses_grow_up_to_the_longest_and_then_end():
    pauses = Backoff(first=1, longest=30, factor=6, retries=4).pauses()
    for pause, full in zip(pauses, (1, 6, 30, 30), strict=True):
        assert 0.75 * full <= pause <= full


def test_without_a_limit_they_go_on_and_differ():
    late = list(islice(Backoff(first=0.5, longest=30).pauses(), 2000, 2010))
    assert len(set(late)) > 1
    assert all(22.5 <= pause <= 30 for pause in late)
