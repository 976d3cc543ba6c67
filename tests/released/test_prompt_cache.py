"""A prompt cache that the first release filled, which today's arithmetic must not trust."""

import shutil

import pytest

import ouzel
from tests import tiny
from tests.released.using import FILES

STORED = "A dipper walks along the bed of a river, and feeds under water."


@pytest.fixture
def old_pages(tmp_path, monkeypatch):
    monkeypatch.setenv("OUZEL_KERNELS", "portable")  # as then, so that only the release differs
    shutil.unpack_archive(FILES / "prompt-cache.zip", tmp_path)
    pages = list(tmp_path.glob("*/full-*"))
    assert len(pages) == 3
    return pages


@pytest.mark.usefixtures("old_pages")
def test_its_prompt_is_computed_again_and_then_cached(fixed_folder, tmp_path):
    def answer(**cache):
        with ouzel.load(fixed_folder, device="cpu", **cache) as model:
            return model.generate(f"{STORED} It", max_tokens=3, temperature=0, logprobs=2)

    cold, first, second = answer(), answer(prompt_cache=tmp_path), answer(prompt_cache=tmp_path)
    assert first.stats.cached_tokens == 0
    assert second.stats.cached_tokens >= len(STORED)
    assert cold.logprobs == first.logprobs == second.logprobs


def test_its_files_make_way_for_new_ones(fixed_folder, old_pages, tmp_path):
    with ouzel.load(fixed_folder, prompt_cache=tmp_path, prompt_cache_size="1MiB") as model:
        for seed in range(20):
            model.generate(tiny.random_tokens(40, seed), max_tokens=1)
    assert [page for page in old_pages if page.exists()] == []
