"""Work on a prompt stops once nobody waits for it."""

from itertools import count

import pytest

from ouzel.cancellation import Cancelled, cancellable
from ouzel.chat.loading import load_tokenizer
from ouzel.tokenizer.vocabulary import Vocabulary


def cancelled_after(checks):
    made = count()
    return cancellable(lambda: next(made) >= checks)


def test_encoding_can_be_cancelled_at_any_point_and_leaves_no_trace(tiny):
    tokenizer, text, checks = load_tokenizer(tiny.folder()), "ab ba " * 1500, count()
    with cancellable(lambda: next(checks) < 0):
        ids = tokenizer.encode(text)
    total = next(checks)
    assert total >= 3  # the text has three slices
    for allowed in range(total):
        with pytest.raises(Cancelled), cancelled_after(allowed):
            tokenizer.encode(text)
    assert tokenizer.encode(text) == ids


def test_a_template_can_be_cancelled_while_it_runs(tiny):
    template = tiny.template("{% for i in range(1000) %}{{ i % 2 }}{% endfor %}")
    with pytest.raises(Cancelled), cancelled_after(500):
        template.render([{"role": "user"}])
    assert template.render([{"role": "user"}]) == "01" * 500


def test_a_long_history_can_be_cancelled_before_the_template_runs(tiny):
    template, history = tiny.template("x"), [{"role": "user", "content": "a"}] * 100
    for work in (template.peak_bytes, template.escape):
        with pytest.raises(Cancelled), cancelled_after(50):
            work(history)


def test_a_word_that_cannot_be_cut_is_not_merged_once_it_is_cancelled(tiny, monkeypatch):
    tokenizer = load_tokenizer(tiny.folder())
    monkeypatch.setattr(Vocabulary, "encode", lambda *_: pytest.fail("the word was merged"))
    with pytest.raises(Cancelled), cancelled_after(1):  # while `tokenizers` splits it
        tokenizer.encode("=" * 40_000)
