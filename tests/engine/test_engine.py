"""Requests through the whole engine, on a tiny model."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ouzel
from ouzel.memory import PageKind
from ouzel.tokenizer import tokenizer
from tests import tiny
from tests.driving import assert_same_bits

SAMPLED = {"max_tokens": 40, "temperature": 2, "seed": 7, "ignore_eos": True}

pytestmark = pytest.mark.real_machine


def test_answers_and_logits_are_identical_at_every_budget(tmp_path, smallest_budget):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["F32", "Q4_K", "F32"], layers=8, tied=False)
    prompt, least = tiny.random_tokens(470), smallest_budget(path)
    results = []
    for spare_mib, threads in [(0, 1), (14, 2), (200, 2)]:
        with ouzel.load(path, memory=least + (spare_mib << 20), threads=threads) as model:
            results.append((model.generate(prompt, **SAMPLED), model.logits(prompt)))
    for answer, logits in results:
        assert answer.tokens == results[0][0].tokens
        assert_same_bits(logits, results[0][1])
    read = [answer.stats.decode_disk_bytes for answer, _ in results]
    assert read[0] > read[1] > read[2]
    assert (
        results[0][0].stats.hit_rate
        < results[1][0].stats.hit_rate
        < results[2][0].stats.hit_rate
        == 1
    )


def test_decoding_picks_what_one_pass_over_the_whole_text_picks(model):
    prompt = tiny.random_tokens(600)
    answer = model.generate(prompt, max_tokens=40, temperature=0, ignore_eos=True)
    assert model.logits(prompt + answer.tokens)[599:-1].argmax(1).tolist() == answer.tokens


def test_a_chats_next_turn_processes_only_what_is_new(model, mixed_gguf):
    messages = [{"role": "user", "content": "Tell me about dippers. " * 5}]
    first = model.chat(messages, **SAMPLED)
    messages += [{"role": "assistant", "content": first.text}, {"role": "user", "content": "More"}]
    second = model.chat(messages, **SAMPLED)
    assert first.stats.cached_tokens == 0
    assert second.stats.cached_tokens >= first.stats.prompt_tokens
    with ouzel.load(mixed_gguf) as cold:
        assert cold.chat(messages, **SAMPLED).tokens == second.tokens


def test_an_answers_own_tokens_are_not_processed_again(model):
    prompt = tiny.random_tokens(50)
    history = prompt + model.generate(prompt, **SAMPLED).tokens
    # The answer's last token was drawn, but never run.
    assert model.generate([*history, 1, 2], **SAMPLED).stats.cached_tokens == len(history) - 1


@pytest.mark.parametrize(
    ("shared", "cached"), [(0, 0), (31, 0), (32, 32), (33, 32), (69, 64), (70, 69)]
)
def test_shared_pages_or_a_whole_prompt_are_reused_and_change_nothing(
    model, mixed_gguf, shared, cached
):
    first = tiny.random_tokens(70)
    second = first[:shared] + [257] * (70 - shared)
    with ouzel.load(mixed_gguf) as cold:
        expected = cold.generate(second, **SAMPLED)
    model.generate(first, **SAMPLED)
    answer = model.generate(second, **SAMPLED)
    assert (answer.tokens, answer.stats.cached_tokens) == (expected.tokens, cached)


def test_streams_that_share_steps_give_the_answers_they_give_alone(model):
    prompts = [tiny.random_tokens(count, seed=count) for count in (5, 700, 33)]
    alone = [model.generate(prompt, **SAMPLED).tokens for prompt in prompts]
    streams = [model.stream(prompt, **SAMPLED) for prompt in prompts]
    together = zip(*zip(*streams, strict=True), strict=True)
    assert [[piece.token for piece in pieces] for pieces in together] == alone


def test_threads_share_a_model_whose_budget_holds_few_of_their_requests(
    mixed_gguf, smallest_budget
):
    prompts = [tiny.random_tokens(100 + 60 * seed, seed) for seed in range(6)]
    with ouzel.load(mixed_gguf, memory=smallest_budget(mixed_gguf)) as model:

        def work(prompt):
            return model.generate(prompt, **SAMPLED).tokens, model.logits(prompt).tobytes()

        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(work, prompts)) == list(map(work, prompts))


def test_an_abandoned_stream_frees_its_place(mixed_gguf, smallest_budget):
    with ouzel.load(mixed_gguf, memory=smallest_budget(mixed_gguf)) as model:
        stream = model.stream("abc", ignore_eos=True)  # it may fill the whole context
        next(stream)
        stream.close()
        answer = model.generate("abcd", **SAMPLED)
        assert model.engine.core.ledger.pages[PageKind.FULL] == 2
    assert answer.stats.cached_tokens == 3


def test_a_prompt_that_is_stopped_keeps_its_finished_chunks(model, mixed_gguf):
    prompt, reports = tiny.random_tokens(1500), []

    def interrupt(done, total):
        reports.append((done, total))
        if done > 1024:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.generate(prompt, progress=interrupt)
    assert reports == sorted(reports)
    assert (512, 1500) in reports
    answer = model.generate(prompt, **SAMPLED)
    assert answer.stats.cached_tokens == 1024
    with ouzel.load(mixed_gguf) as cold:
        assert cold.generate(prompt, **SAMPLED).tokens == answer.tokens


def test_an_error_in_a_progress_function_ends_only_its_own_request(model):
    expected = model.generate("abc", **SAMPLED).tokens
    stream = model.stream("abc", **SAMPLED)
    first = next(stream)
    with pytest.raises(ZeroDivisionError):
        model.generate(tiny.random_tokens(900), progress=lambda *_: 1 / 0)
    assert [piece.token for piece in (first, *stream)] == expected


def test_a_progress_function_cannot_use_the_model(model):
    with pytest.raises(ouzel.OuzelError, match="progress function"):
        model.generate("abc", progress=lambda *_: model.logits([1]))
    assert len(model.generate("abc", **SAMPLED).tokens) == 40


def test_the_stop_token_ends_an_answer_and_is_no_part_of_it(model):
    options = {"temperature": 100, "seed": 3, "max_tokens": 3000}
    endless = model.generate("abc", ignore_eos=True, **options)
    answer = model.generate("abc", **options)
    assert (answer.finish_reason, endless.finish_reason) == ("stop", "length")
    assert answer.tokens == endless.tokens[: endless.tokens.index(tiny.END)]
    assert answer.text == model.tokenizer.decode(answer.tokens)
    assert endless.text == model.tokenizer.decode(endless.tokens)


def test_a_stop_string_ends_the_text_and_no_part_of_it_is_streamed(model):
    options = {**SAMPLED, "temperature": 100}
    text = model.generate("abc", **options).text
    stop = text[20:24]
    pieces = list(model.stream("abc", stop=["never", stop], **options))
    assert "".join(piece.text for piece in pieces) == text[: text.index(stop)]
    assert [piece.finish_reason for piece in pieces] == [None] * (len(pieces) - 1) + ["stop"]
    assert model.generate("abc", stop=text[-1] + "never", **options).text == text


@pytest.mark.parametrize(("prompt_tokens", "answer_tokens"), [(10, 54), (63, 1), (64, 1)])
def test_an_answer_ends_with_the_context(mixed_gguf, prompt_tokens, answer_tokens):
    with ouzel.load(mixed_gguf, context=64) as model:
        answer = model.generate([1] * prompt_tokens, max_tokens=32000, ignore_eos=True)
    assert (len(answer.tokens), answer.finish_reason) == (answer_tokens, "length")
    assert answer.stats.decode_tokens == answer_tokens - 1


def test_a_long_text_borrows_memory_or_is_refused(mixed_gguf, smallest_budget):
    with ouzel.load(mixed_gguf, memory=smallest_budget(mixed_gguf) + (30 << 20)) as model:
        before = model.generate("abc", **SAMPLED)
        plan = model.plan
        spare_bytes = plan.budget_bytes - plan.needs.least_bytes(plan.needs.kv_bytes(64))
        length = spare_bytes // (tokenizer._PEAK_BYTES_PER_BYTE + tokenizer._PACKED_BYTES_PER_BYTE)
        assert len(model.tokenizer.encode("x" * length)) == length
        after = model.generate("abc", **SAMPLED)
        with pytest.raises(ouzel.BudgetError, match="tokenizing"):
            model.tokenizer.encode("x" * 1_000_000)
    assert after.tokens == before.tokens
    assert after.stats.decode_disk_bytes > before.stats.decode_disk_bytes == 0


def test_a_closed_model_refuses_work(mixed_gguf):
    with ouzel.load(mixed_gguf) as model:
        stream = model.stream("abc", ignore_eos=True)
        next(stream)
    for use in (lambda: next(stream), lambda: model.logits([1]), lambda: model.generate("a")):
        with pytest.raises(ouzel.OuzelError, match="closed"):
            use()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_closing_or_dropping_a_model_releases_its_file_at_once(tmp_path):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q4_0"])

    def is_open():
        return path in [link.resolve() for link in Path("/proc/self/fd").iterdir()]

    with ouzel.load(path) as model:
        model.generate("abc", max_tokens=2)
        assert is_open()
    assert not is_open()
    next(ouzel.load(path).stream("abc"))  # dropped, with no collection to help
    assert not is_open()
