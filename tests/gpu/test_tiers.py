"""Weights move between the disk, pinned RAM and the GPU, and no bit of the answer does."""

import random

import numpy as np
import pytest

from ouzel.errors import OuzelError
from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.memory import inventory
from ouzel.memory.gpu_plan import TRANSIT_SLOTS
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_same_bits, ignore
from tests.families import case

TOKENS = tiny.random_tokens(40)
LAYERS, EXPERTS, TOP = 2, 60, 3


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiers") / "tiny.gguf"
    return tiny.write_gguf(path, ["Q4_0"], layers=LAYERS, experts=EXPERTS)


@pytest.fixture
def program(path, gpu, monkeypatch):
    monkeypatch.setattr(inventory, "_TILE_BYTES", 16384)
    monkeypatch.setattr(Driver, "gpu", gpu)
    return record_model(open_checkpoint(path)).program


def advance(driver, state, tokens):
    span = state.span(tokens, outputs=len(tokens))
    logits = driver.step([span])
    state.commit(span)
    return logits


def preloaded(program, **pools):
    driver = Driver(program, **pools)
    driver.arrange(1, 1)
    driver.backend.preload(experts=True, progress=ignore)
    return driver


@pytest.fixture
def two_pools(gpu, monkeypatch, tmp_path):
    """The second layer's experts are larger."""

    def enlarge(tensors):
        weights = tiny.random_weights("Q8_0", (EXPERTS, 256, 256), np.random.default_rng(0))
        tensors["blk.1.ffn_up_exps.weight"] = ("Q8_0", weights)

    path = tiny.write_gguf(tmp_path / "two.gguf", ["Q4_0"], experts=EXPERTS, edit=enlarge)
    monkeypatch.setattr(inventory, "_TILE_BYTES", 16384)
    monkeypatch.setattr(Driver, "gpu", gpu)
    return record_model(open_checkpoint(path)).program


@pytest.mark.parametrize("seed", [case(seed, str(seed), is_quick=seed == 0) for seed in range(9)])
def test_logits_are_identical_while_every_pool_changes_size(two_pools, seed):
    dice, driver = random.Random(seed), Driver(two_pools)
    state, expected = driver.state(), Driver(two_pools).logits(TOKENS)
    while (done := len(state.tokens)) < len(TOKENS):
        if dice.random() < 0.5:
            tiles = [dice.choice([0, 1, 7, None, None]) for _ in range(2)]
            slots = [dice.choice([1, 2, 5, 20, 40, None]) for _ in range(2)]
            driver.resize(tiles[0], slots[0], pinned=(tiles[1], slots[1]))
        tokens = TOKENS[done : done + dice.choice([1, 1, 1, 1, 1, 2, 9])]
        span, end = state.span(tokens, dice.choice([0, 1, len(tokens)])), done + len(tokens)
        assert_same_bits(driver.step([span]), expected[end - span.outputs : end])
        state.commit(span)


def test_a_step_that_is_stopped_changes_nothing(emulated_gpu, program):
    def stop(share):
        raise KeyboardInterrupt

    driver, tokens = Driver(program, tiles=3, slots=5), tiny.random_tokens(500)
    state, logits = driver.state(), np.empty((0, tiny.VOCABULARY), np.float32)
    first = advance(driver, state, TOKENS[:2])
    span = state.span(tokens, outputs=0)
    driver.arrange(len(tokens), 0)
    with pytest.raises(KeyboardInterrupt):
        driver.backend.run([span], logits, stop)
    rest = advance(driver, state, TOKENS[2:9])
    assert_same_bits(np.concatenate([first, rest]), Driver(program).logits(TOKENS[:9]))


def test_the_tiers_add_up(program):
    """Neither holds all the experts. Together they do, so nothing is read again."""
    on_gpu = 70
    driver = preloaded(program, slots=on_gpu, pinned=(0, LAYERS * EXPERTS - on_gpu + TRANSIT_SLOTS))
    before = driver.backend.counters()
    driver.logits(TOKENS[:20], chunk=1)
    driver.logits(TOKENS)
    spent = driver.backend.counters().since(before)
    assert spent.disk_bytes == 0
    assert 0 < spent.gpu_hits < spent.expert_hits == spent.expert_lookups
    assert driver.backend.expert_map().is_cached.all()


def test_only_a_miss_crosses_pcie(program):
    slot_bytes = inventory.slot_bytes(program.all(nodes.Experts)[0])
    for slots in (None, 30):
        driver = preloaded(program, slots=slots, pinned=(0, None))
        before = driver.backend.counters()
        driver.logits(TOKENS[:8], chunk=1)
        spent = driver.backend.counters().since(before)
        misses = spent.expert_lookups - spent.gpu_hits
        assert (misses > 0) == (slots is not None)
        assert spent.to_gpu_bytes // slot_bytes == misses  # the tables are less than one
        assert spent.from_gpu_bytes < slot_bytes  # RAM has kept what is evicted


def test_a_prompt_reads_and_copies_each_expert_once_even_through_one_slot(program):
    streamed, resident = Driver(program, slots=1, pinned=(0, 1)), Driver(program)
    for driver in (streamed, resident):
        driver.logits(TOKENS)
    for name in ("disk_bytes", "to_gpu_bytes", "expert_lookups", "weight_bytes"):
        assert len({getattr(each.backend.counters(), name) for each in (streamed, resident)}) == 1


def test_a_trunk_that_does_not_fit_comes_from_ram_if_that_holds_it(program):
    for pinned_tiles, reads in ((None, False), (0, True)):
        driver = preloaded(program, tiles=1, pinned=(pinned_tiles, 3))
        before = driver.backend.counters()
        driver.logits(TOKENS[:1])
        spent = driver.backend.counters().since(before)
        assert spent.to_gpu_bytes > 200_000
        assert (spent.disk_bytes > 200_000) == reads


def test_decoding_replays_a_graph_for_each_segment(emulated_gpu, program):
    driver = Driver(program, slots=10)
    state = driver.state()
    for token in TOKENS[:2]:
        advance(driver, state, [token])
    emulated_gpu.launches = emulated_gpu.graph_launches = emulated_gpu.unpinned_copy_bytes = 0
    advance(driver, state, TOKENS[2:3])
    assert emulated_gpu.graph_launches == LAYERS + 1
    assert emulated_gpu.launches == 1  # the embedding
    assert emulated_gpu.unpinned_copy_bytes < 4096  # the step's tables, and its logits


def test_with_every_expert_on_the_gpu_the_routers_make_the_tasks(program):
    """The host then posts none, and still counts the picks. A smaller pool moves experts."""
    expected, driver = Driver(program).logits(TOKENS[:9]), preloaded(program)
    for _ in range(2):
        before = driver.backend.counters()
        assert_same_bits(driver.logits(TOKENS[:9], chunk=1), expected)
        spent = driver.backend.counters().since(before)
        assert spent.gpu_hits == spent.expert_lookups == 9 * LAYERS * TOP
        assert_same_bits(driver.logits(TOKENS[:9], chunk=3), expected)
        driver.resize(slots=50)
        driver.logits(TOKENS[:1])
        driver.resize()
        driver.arrange(1, 1)
        driver.backend.preload(experts=True, progress=ignore)
    assert spent.to_gpu_bytes < 9 * LAYERS * TOP * 300 + LAYERS * EXPERTS * 96


@pytest.mark.slow
def test_a_long_prompt_keeps_the_experts_that_it_has_yet_to_use(program):
    slot_bytes = inventory.slot_bytes(program.all(nodes.Experts)[0])
    driver, tokens = preloaded(program, slots=90, pinned=(0, None)), tiny.random_tokens(330)
    before = driver.backend.counters()
    logits = driver.step([driver.state().span(tokens, outputs=1)])
    spent = driver.backend.counters().since(before)
    assert (
        spent.to_gpu_bytes // slot_bytes <= LAYERS * EXPERTS - 90 + 8
    )  # which the first batch evicts
    resident = Driver(program)
    assert_same_bits(logits, resident.step([resident.state().span(tokens, outputs=1)]))


@pytest.mark.slow
def test_reading_several_layers_ahead_changes_no_bit(gpu, monkeypatch, tmp_path):
    path = tiny.write_gguf(tmp_path / "deep.gguf", ["Q4_0"], layers=7, experts=40)
    monkeypatch.setattr(Driver, "gpu", gpu)
    program = record_model(open_checkpoint(path)).program
    driver = Driver(program, slots=34, pinned=(0, 70))
    assert_same_bits(driver.logits(TOKENS[:6], chunk=1), Driver(program).logits(TOKENS[:6]))
    assert driver.backend.counters().unused_disk_bytes < driver.backend.counters().disk_bytes


def test_a_failed_read_leaves_the_model_usable(path, gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(Driver, "gpu", gpu)
    contents, copy = path.read_bytes(), tmp_path / "copy.gguf"
    copy.write_bytes(contents)
    program = record_model(open_checkpoint(copy)).program
    expected, driver = Driver(program).logits(TOKENS[:9]), Driver(program, slots=5)
    driver.logits(TOKENS[:1])
    with copy.open("r+b") as file:
        file.truncate(len(contents) * 3 // 4)
        with pytest.raises(OuzelError, match=r"copy\.gguf"):
            driver.logits(TOKENS[:9])
        file.write(contents)
    assert_same_bits(driver.logits(TOKENS[:9]), expected)


def test_a_gpu_that_another_program_has_filled_is_named(emulated_gpu, program):
    driver = Driver(program)
    emulated_gpu.total_bytes = emulated_gpu.mapped_bytes + (12 << 20)
    with pytest.raises(OuzelError, match=r"out of memory.*lower `gpu_memory`"):
        driver.logits(TOKENS[:1])
    emulated_gpu.total_bytes = 1 << 30
    assert_same_bits(driver.logits(TOKENS[:2]), Driver(program).logits(TOKENS[:2]))


def test_closing_right_after_loading_gives_everything_back(emulated_gpu, program):
    before = (emulated_gpu.mapped_bytes, emulated_gpu.pinned_bytes)
    driver = preloaded(program, slots=70, pinned=(0, None))
    assert emulated_gpu.pinned_bytes > before[1]
    driver.backend.close()
    assert emulated_gpu.mapped_bytes <= before[0]
    assert emulated_gpu.pinned_bytes <= before[1]
