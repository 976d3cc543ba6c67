"""The size of a chunk, on machines that exist only as a formula."""

import pytest

from ouzel.engine.chunked_prefill import PrefillChunker, StepTiming, is_wasteful
from ouzel.memory import MAX_ROWS


def step(rows, row_seconds, disk_seconds, share=1):
    """Reading overlaps with arithmetic."""
    waited = max(0, disk_seconds - rows * row_seconds)
    return StepTiming(rows, (rows * row_seconds + waited) * share, waited * share, share)


def chunks(row_seconds, disk_seconds):
    """The rows of six finished chunks, and the seconds that were thrown away."""
    chunker, finished, lost = PrefillChunker(), [], 0
    while len(finished) < 6:
        rows = chunker.most_rows(short_rows=0)
        parts = (step(rows, row_seconds, disk_seconds, n / 100) for n in range(100))
        if stopped := next(filter(chunker.is_too_long, parts), None):
            lost += stopped.seconds
        else:
            chunker.record(step(rows, row_seconds, disk_seconds), has_chunk=True)
            finished.append(rows)
    return finished, lost


def test_a_fast_machine_takes_the_largest_chunks():
    assert chunks(row_seconds=0.02, disk_seconds=10) == ([MAX_ROWS] * 6, 0)


@pytest.mark.parametrize("row_seconds", [0.05, 0.1, 0.4])
def test_slow_arithmetic_gets_chunks_of_two_minutes_from_the_first_on(row_seconds):
    finished, lost = chunks(row_seconds, disk_seconds=30)
    assert all(110 < rows * row_seconds <= 120 for rows in finished)
    assert lost <= 0.06 * MAX_ROWS * row_seconds


def test_a_slow_disk_gets_chunks_that_keep_the_arithmetic_busy():
    finished, _ = chunks(row_seconds=0.2, disk_seconds=400)
    assert all(300 <= rows * 0.2 <= 450 for rows in finished[1:])


def test_those_who_decode_get_as_much_time_as_they_waited_for_a_chunk():
    chunker = PrefillChunker()
    assert chunker.most_rows(short_rows=1) == 129  # nothing is known of the machine yet
    chunker.record(step(400, 0.03, 0), has_chunk=True)
    waits = 0
    while (rows := chunker.most_rows(short_rows=1)) == 1:
        chunker.record(step(1, 0.1, 0), has_chunk=False)
        waits += 1
    assert (waits, rows) == (pytest.approx(120, abs=6), 334)


def test_a_chunk_that_kept_nobody_waiting_holds_up_no_newcomer():
    chunker = PrefillChunker()
    chunker.record(step(chunker.most_rows(short_rows=0), 0.03, 0), has_chunk=True)
    assert chunker.most_rows(short_rows=1) == 334


@pytest.mark.parametrize(
    ("unwanted", "share", "expected"),
    [(0, 0.1, False), (1, 0.1, False), (500, 0.1, True), (500, 0.99, False), (1000, 0.99, True)],
)
def test_a_step_stops_only_for_more_than_a_moment_of_unwanted_work(unwanted, share, expected):
    assert is_wasteful(step(1000, 0.06, 0, share), unwanted) == expected
