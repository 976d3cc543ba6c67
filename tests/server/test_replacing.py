"""A served model's file is overwritten or replaced. The real engine, on tiny models."""

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ouzel
from ouzel.backends.cpu import CpuBackend
from ouzel.llm import weightless
from ouzel.llm.config import EngineConfig
from ouzel.server.model_manager import ModelManager
from tests.server.calling import CHAT, HI, eventually
from tests.server.test_async_engine import SHORT, metric, text_of


def alone(path):
    with ouzel.load(path) as model:
        return model.chat(HI, **SHORT).text


def rename_into_place(new, served):
    shutil.copy(new, served.with_suffix(".new")).replace(served)


@pytest.mark.parametrize("change", [shutil.copy, rename_into_place])
@pytest.mark.parametrize("state", ["loaded", "unloaded", "beside another"])
def test_the_next_request_gets_the_new_model_in_the_same_budget(serve, pair, change, state):
    new, served = pair
    old_text, new_text = alone(served), alone(new)
    idle_seconds = 0.05 if state == "unloaded" else None
    server = serve(*(pair if state == "beside another" else [served]), idle_seconds=idle_seconds)
    assert text_of(server.ask(CHAT, model="two", **SHORT)) == old_text != new_text
    budget_bytes = metric(server, "budget_bytes")
    if state == "unloaded":
        eventually(lambda: server.service.loaded is None, seconds=10)
    elif state == "beside another":
        assert server.ask(CHAT, model="one", **SHORT).status == 200
    change(new, served)
    assert text_of(server.ask(CHAT, model="two", **SHORT)) == new_text
    activity = server.service.activity()  # it may have been unloaded again
    assert activity is None or activity.budget_bytes == budget_bytes


def test_an_answer_that_is_under_way_fails_and_the_next_is_the_new_models(serve, pair, monkeypatch):
    new, served = pair
    server, run = serve(served), CpuBackend.run
    with monkeypatch.context() as patch:
        patch.setattr(CpuBackend, "run", lambda *given: (shutil.copy(new, served), run(*given)))
        result = server.ask(CHAT, **SHORT)
    assert (result.status, "was changed" in result.error) == (500, True)
    with ThreadPoolExecutor(3) as pool:
        texts = set(pool.map(lambda _: text_of(server.ask(CHAT, **SHORT)), range(3)))
    assert texts == {alone(new)}


def test_a_half_written_file_gives_one_line_until_it_is_whole(serve, pair):
    new, served = pair
    server, data = serve(served), new.read_bytes()
    for length in (0, 100, len(data) // 2):
        served.write_bytes(data[:length])
        result = server.ask(CHAT, **SHORT)
        assert (result.status, "half written" in result.error) == (500, True)
    served.write_bytes(data)
    assert text_of(server.ask(CHAT, **SHORT)) == alone(new)


def test_a_model_that_is_deleted_goes_on_while_it_is_loaded(serve, pair):
    server, expected = serve(pair[1]), alone(pair[1])
    pair[1].unlink()
    assert text_of(server.ask(CHAT, **SHORT)) == expected


def test_a_new_plan_counts_a_larger_tokenizer_and_not_the_servers_requests(pair, monkeypatch):
    new, served = pair
    manager, load_tokenizer = (
        ModelManager([str(served)], EngineConfig.from_options({})),
        weightless.load_tokenizer,
    )

    def growth_bytes():
        shutil.copy(new, served)
        manager.load("two")
        return manager.model.plan.needs.fixed_bytes - first_bytes

    def load_larger(*arguments):
        tokenizer = load_tokenizer(*arguments)
        tokenizer.ballast = np.ones(64 << 20, np.uint8)
        return tokenizer

    first_bytes, requests = manager.model.plan.needs.fixed_bytes, np.ones(64 << 20, np.uint8)
    assert 0 <= growth_bytes() < requests.nbytes // 4
    monkeypatch.setattr(weightless, "load_tokenizer", load_larger)
    assert growth_bytes() > 48 << 20
    manager.unload()


def test_a_trace_keeps_the_routes_of_one_model(pair, tmp_path, caplog):
    caplog.set_level(logging.WARNING, "ouzel")
    new, served = pair
    manager = ModelManager([str(served)], EngineConfig.from_options({"trace": tmp_path / "trace"}))
    shutil.copy(new, served)
    manager.load("two")
    before = (tmp_path / "trace").read_bytes()
    manager.unload()
    assert (tmp_path / "trace").read_bytes() == before
    assert "the trace ends here" in caplog.text


def test_a_prompt_cache_that_fails_later_does_not_stop_a_reload(mixed_gguf, tmp_path, caplog):
    cache = tmp_path / "cache"
    manager = ModelManager([str(mixed_gguf)], EngineConfig.from_options({"prompt_cache": cache}))
    manager.unload()
    shutil.rmtree(cache)
    cache.touch()
    manager.load(manager.names[0])
    assert len(manager.model.generate("a b " * 40, **SHORT).tokens) == 6
    manager.unload()
    assert "cannot write to the prompt cache" in caplog.text
