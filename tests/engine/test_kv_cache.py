"""The pages of a sequence, against a back end that only notes what each one was given."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.backends import NO_PAGE
from ouzel.engine.kv_cache import KvCache, shared_length
from ouzel.formats import WEIGHT_TYPES, StoredTensor
from ouzel.memory import SMALLEST_STEP, Inventory, Ledger, Needs, PageKind, make_plan

seeded = settings(derandomize=True, max_examples=300, deadline=None)
shapes = st.tuples(st.sampled_from([0, 1, 31, 33, 100]), st.booleans())


class Notes:
    """What stands for a position's KV is all the tokens up to it."""

    def __init__(self, window, is_recurrent):
        self.window, self.is_recurrent, self.pages = window, is_recurrent, {}
        tile = StoredTensor("tile", WEIGHT_TYPES["F32"], (1, 1), None, 0)
        page_bytes = (1 << 16, bool(window) << 17, is_recurrent << 18)
        self.needs = Needs(Inventory((tile,), {}, {}, page_bytes, window, False), max, 1, 0)
        self.ledger = Ledger(make_plan(self.needs, 1 << 40, None, 10_000), self)

    def commit_page(self, kind, page):
        assert (kind, page) not in self.pages
        self.pages[kind, page] = [None] * 32

    def decommit_page(self, kind, page):
        del self.pages[kind, page]

    def arrange(self, layout):
        pass

    def copy_page(self, kind, source, target):
        self.pages[kind, target][:] = self.pages[kind, source]

    def run(self, span, history):
        text, start = bytes(history + span.tokens), span.position
        kinds = [(PageKind.FULL, span.pages, 0)]
        if self.window:
            kinds.append((PageKind.WINDOW, span.window_pages, max(0, start + 1 - self.window)))
        for kind, pages, first in kinds:
            for at in range(first, start):
                assert self.pages[kind, pages[at // 32]][at % 32] == text[: at + 1]
            for at in range(start, len(text)):
                if pages[at // 32] != NO_PAGE:
                    self.pages[kind, pages[at // 32]][at % 32] = text[: at + 1]
        if self.is_recurrent:
            (position, page), *written = span.recurrent_pages
            assert (position, written[-1][0]) == (start, len(text))
            assert start == 0 or self.pages[PageKind.RECURRENT, page][0] == text[:start]
            for position, page in written:
                self.pages[PageKind.RECURRENT, page][0] = text[:position]


def advance(kv, notes, tokens, fails=False):
    expected = notes.ledger.kv_bytes + kv.missing_bytes(len(tokens))
    span = kv.span(tokens, outputs=1)
    assert notes.ledger.kv_bytes == expected
    notes.run(span, kv.tokens)
    if not fails:
        kv.commit(span)


def fork(kv, tokens, checkpoints=()):
    forked = kv.fork(kv.last_resumable(shared_length(kv.tokens, tokens)), checkpoints)
    forked.detach()
    return forked


@seeded
@given(shapes, st.data())
def test_a_step_finds_what_earlier_ones_left_after_any_failures_and_forks(shape, data):
    notes = Notes(*shape)
    caches = [KvCache(notes.ledger)]
    for turn in range(16):
        kv = data.draw(st.sampled_from(caches))
        action = data.draw(
            st.sampled_from([*["step"] * 4, "fail", "fork", "fork", "drop_checkpoint", "free"])
        )
        if action == "fork":
            kept = kv.tokens[: data.draw(st.integers(0, len(kv.tokens)))]
            caches.append(fork(kv, [*kept, 255], data.draw(st.sets(st.integers(1, 300)))))
            assert caches[-1].tokens == kept[: len(caches[-1].tokens)]
            assert caches[-1].tokens == kept or any(shape)
        elif action in ("drop_checkpoint", "free"):
            getattr(kv, action)()
        else:
            advance(kv, notes, [turn] * data.draw(st.integers(1, 150)), fails=action == "fail")
    for kv in caches:
        advance(kv, notes, [99])
        kv.free()
    assert not notes.pages
    assert notes.ledger.kv_bytes == 0


@seeded
@given(shapes, st.sets(st.integers(1, 300), max_size=4), st.lists(st.integers(1, 200), max_size=6))
def test_a_fork_can_start_at_every_checkpoint(shape, checkpoints, steps):
    notes = Notes(*shape)
    kv = KvCache(notes.ledger)
    kv.keep_checkpoints(checkpoints)
    for rows in [*steps, 300]:
        advance(kv, notes, [1] * rows)
    for checkpoint in checkpoints:
        forked = fork(kv, [1] * checkpoint + [2])
        assert len(forked.tokens) == checkpoint
        advance(forked, notes, [2])


@pytest.mark.parametrize(
    ("checkpoints", "left"),
    [
        ({9000, 9100, 20_000, 21_000}, {9000, 21_000}),  # an agent's first tool loop
        ({9000, 15_000, 20_000, 21_000}, {9000, 15_000, 21_000}),  # a later one
        ({50, 300, 400}, {400}),
    ],
)
def test_thinning_keeps_the_last_checkpoint_and_those_that_save_much(checkpoints, left):
    kv = KvCache(Notes(33, True).ledger)
    kv.keep_checkpoints(checkpoints)
    while kv.drop_checkpoint(costly_tokens=1024):
        pass
    assert kv.checkpoints == left


@seeded
@given(st.lists(st.integers(0, 1)), st.lists(st.integers(0, 1)))
def test_the_shared_length_is_that_of_the_common_prefix(ours, theirs):
    count = shared_length(ours, theirs)
    assert ours[:count] == theirs[:count]
    assert count == min(len(ours), len(theirs)) or ours[count] != theirs[count]


@seeded
@given(shapes, st.lists(st.integers(1, SMALLEST_STEP.rows), min_size=1, max_size=12))
def test_small_steps_hold_no_more_than_the_plan_promises(shape, steps):
    notes = Notes(*shape)
    kv = KvCache(notes.ledger)
    for rows in steps:
        promised = notes.needs.kv_bytes(len(kv.tokens) + rows)
        assert notes.ledger.kv_bytes + kv.missing_bytes(rows) <= promised
        advance(kv, notes, [1] * rows)
