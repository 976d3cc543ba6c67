import pytest

import ouzel
from ouzel.engine.sampler import Sampler
from tests import tiny
from tests.families import FAMILIES, folders


@pytest.fixture(scope="session", params=["granite", "gemma4-moe", "qwen3_5-moe"])
def path(request, tmp_path_factory):
    """A model of each kind of KV cache: pages alone, a sliding window, and recurrent layers."""
    folder = tmp_path_factory.mktemp("model")
    if request.param == "granite":
        return tiny.write_folder(folder, tiny.transformers_model(max_position_embeddings=40_000))
    family = FAMILIES[request.param]
    return folders.write_for_long_prompts(folder, family, max_position_embeddings=40_000)


@pytest.fixture
def ask(monkeypatch):
    """Chats, and gives the answer with the bytes of every row of logits that it was drawn from."""
    rows, draw = [], Sampler.draw

    def noting(sampler, logits, position):
        rows.append(logits.tobytes())
        return draw(sampler, logits, position)

    monkeypatch.setattr(Sampler, "draw", noting)

    def chat(model, messages):
        rows.clear()
        answer = model.chat(messages, max_tokens=12, temperature=2, seed=7, ignore_eos=True)
        return answer, list(rows)

    return chat


@pytest.fixture(params=["in memory", "on disk"])
def after(request, tmp_path_factory):
    """Gives what `second` makes of a model after `first`: in one process, or through a folder."""

    def run(path, first, second):
        folder = tmp_path_factory.mktemp("cache") if request.param == "on disk" else None
        with ouzel.load(path, prompt_cache=folder) as model:
            first(model)
            if not folder:
                return second(model)
        with ouzel.load(path, prompt_cache=folder) as model:
            return second(model)

    return run
