"""`achat`, `agenerate` and `astream`."""

import asyncio
import gc
import random
import threading
import weakref
from contextlib import aclosing

import pytest

import ouzel
from ouzel.cancellation import check_cancelled

SHORT = {"max_tokens": 8, "ignore_eos": True, "temperature": 3}
PATIENCE_SECONDS = 20


def ask(text):
    return [{"role": "user", "content": text}]


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE_SECONDS))


@pytest.fixture
def submitted(model, monkeypatch):
    generations, submit = [], model.submit
    monkeypatch.setattr(
        model, "submit", lambda one: generations.append(submit(one)) or generations[-1]
    )
    return generations


def test_many_tasks_get_the_answers_of_chat_from_two_threads(model):
    async def main():
        tasks = [model.achat(ask(f"Why {n}?"), seed=n, **SHORT) for n in range(40)]
        return await asyncio.gather(*tasks)

    threads, answers = threading.active_count(), run(main())
    assert threading.active_count() <= threads + 2
    expected = [model.chat(ask(f"Why {n}?"), seed=n, **SHORT) for n in range(40)]
    assert [answer.tokens for answer in answers] == [answer.tokens for answer in expected]


def test_a_stream_and_raw_text_and_schemas_work_as_they_do_without_asyncio(model):
    async def main():
        pieces = [piece async for piece in model.astream("Why?", seed=1, **SHORT)]
        return (
            pieces,
            await model.agenerate("So?", schema=bool),
            await model.achat(ask("So?"), schema=bool),
        )

    pieces, *answers = run(main())
    assert [piece.token for piece in pieces] == model.generate("Why?", seed=1, **SHORT).tokens
    assert [type(answer.parsed) for answer in answers] == [bool, bool]


def test_the_loop_runs_and_a_cancel_returns_while_a_step_is_stuck(model, submitted):
    stuck, release = threading.Event(), threading.Event()

    def progress(done, total):
        stuck.set()
        assert release.wait(PATIENCE_SECONDS)

    async def main():
        task = asyncio.create_task(model.achat(ask("Why?"), progress=progress, ignore_eos=True))
        await asyncio.to_thread(stuck.wait, PATIENCE_SECONDS)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert submitted[0].is_over
        release.set()
        return await model.achat(ask("So?"), **SHORT)

    assert len(run(main()).tokens) == 8


def test_a_cancel_stops_the_work_on_a_prompt(model, submitted):
    begun = threading.Event()

    def ids():
        begun.set()
        for _ in range(PATIENCE_SECONDS * 200):
            check_cancelled()
            threading.Event().wait(0.01)
        yield 1

    async def main():
        task = asyncio.create_task(model.agenerate(ids()))
        await asyncio.to_thread(begun.wait, PATIENCE_SECONDS)
        task.cancel()
        await model.agenerate("So?", **SHORT)

    run(main())
    assert len(submitted) == 1


@pytest.mark.parametrize("seed", range(4))
def test_cancels_at_any_moment_end_their_requests_and_spare_others(model, submitted, seed, caplog):
    chance = random.Random(seed)

    async def abandon():
        async with aclosing(model.astream("Why?", ignore_eos=True)) as stream:
            await anext(stream)

    async def main():
        doomed = [asyncio.create_task(model.agenerate("So?", ignore_eos=True)) for _ in range(8)]
        for task in doomed:
            asyncio.get_running_loop().call_later(chance.random() / 50, task.cancel)
        in_thread = asyncio.to_thread(model.generate, "Hi", seed=seed, **SHORT)
        kept = await asyncio.gather(model.agenerate("Hi", seed=seed, **SHORT), in_thread, abandon())
        await asyncio.wait(doomed)
        return kept

    ours, threads, _ = run(main())
    assert ours.tokens == threads.tokens
    assert all(generation.is_over for generation in submitted)
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_errors_reach_the_task(model):
    async def close_midway():
        async for _ in model.astream("Why?", ignore_eos=True):
            model.close()

    with pytest.raises(ouzel.RequestError, match="temperature"):
        run(model.achat(ask("Why?"), temperature=-1))
    with pytest.raises(ZeroDivisionError):
        run(model.achat(ask("Why?"), progress=lambda *_: 1 / 0))
    for coroutine in (close_midway(), model.achat(ask("Why?"))):
        with pytest.raises(ouzel.OuzelError, match="closed"):
            run(coroutine)


def test_a_dropped_model_is_freed_with_its_threads(mixed_gguf):
    before, model = set(threading.enumerate()), ouzel.load(mixed_gguf)
    run(model.agenerate("Why?", **SHORT))
    threads, engine = set(threading.enumerate()) - before, weakref.ref(model.engine)
    del model
    gc.collect()
    for thread in threads:
        thread.join(PATIENCE_SECONDS)
    assert threads
    assert not any(thread.is_alive() for thread in threads)
    assert engine() is None
