"""A Team does all of its work once, hides no error and leaves no thread."""

import threading

import pytest

from fastlogit.data.threads import Team


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_every_item_runs_once_and_results_keep_their_order(n_jobs):
    with Team(n_jobs) as team:
        for count in (0, 1, 3, 200):
            seen = []
            results = team.map(lambda item, seen=seen: seen.append(item) or -item, range(count))
            assert results == [-item for item in range(count)]
            assert sorted(seen) == list(range(count))


def test_items_run_side_by_side():
    meeting = threading.Barrier(3, timeout=30)
    with Team(3) as team:
        assert sorted(team.map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


@pytest.mark.parametrize("in_caller", [False, True])
def test_an_error_on_either_thread_reaches_the_caller(in_caller):
    meeting, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def work(item):
        meeting.wait()  # so that each thread holds one item
        if (threading.current_thread() is caller) == in_caller:
            raise LookupError("no such row")

    with pytest.raises(LookupError, match="no such row"), Team(2) as team:
        team.map(work, range(2))


@pytest.mark.parametrize("n_rows", [1, 9, 1001])
def test_spans_cover_every_row_once(n_rows):
    with Team(2) as team:
        parts = team.over_rows(range, n_rows, work=1e7)
    assert [row for part in parts for row in part] == list(range(n_rows))
