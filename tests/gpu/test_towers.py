"""Vision towers on the GPU: their ops, their budgets and their kernels at full size."""

import re

import pytest
from gguf import GGMLQuantizationType as Quant

import ouzel
from benchmarks.twin import gemma, gemma_tower
from benchmarks.twin.weights import Dice
from benchmarks.twin.writing import write_twin
from ouzel.backends.cuda import compiling, driver
from ouzel.backends.cuda.backend import CudaBackend
from ouzel.backends.cuda.lowering import Lowering
from ouzel.backends.reference import ReferenceBackend
from ouzel.backends.storage import Files
from ouzel.diagnostics.kernel_checks.cases import PATCHES, CaseBuilder
from ouzel.diagnostics.kernel_checks.comparing import run_tower
from ouzel.formats import open_checkpoint
from ouzel.memory import MAX_ROWS, take_inventory
from ouzel.models.towers.gemma4 import Gemma4Tower
from tests.conftest import HAS_REAL_GPU
from tests.driving import assert_same_bits
from tests.images import seeing
from tests.images.pictures import asking, noise, recorded_logits

pytestmark = pytest.mark.slow

MIB = 1 << 20
MESSAGES = [asking(noise(50, 40), "What?")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return seeing.write_folder(tmp_path_factory.mktemp("seeing") / "tiny", "gemma4")


def load(folder, **options):
    return ouzel.load(folder, device="cuda", image_tokens=12, context=128, **options)


def ask(model):
    with recorded_logits() as rows:
        model.chat(MESSAGES, max_tokens=1)
    return rows[0]


def twin_tower(folder, layers, quant):
    design = gemma_tower.design(dice := Dice(), layers, quant)
    write_twin(path := folder / "mmproj.gguf", "tower", design, {}, dice)
    return Gemma4Tower(open_checkpoint(path), gemma.HIDDEN).record()


def least_budgets(folder):
    """Those that the refusals lead to, and the logits in them."""
    budgets, causes = {"memory": MIB, "gpu_memory": MIB}, []
    for _ in range(12):
        try:
            with load(folder, **budgets) as model:
                logits = ask(model)
                assert model.engine.core.ledger.guest is None
                return budgets, causes, logits
        except ouzel.BudgetError as error:
            option = re.search(r'(\w+)="\d+MiB"', str(error))[1]
            budgets[option] = error.smallest_bytes
            causes.append((option, "reading this image" in str(error)))
    pytest.fail("the budgets that were named do not work")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("attention over patches 12", PATCHES),
        ("attention over patches 72", PATCHES),
        ("attention over patches 12", (2, 2)),  # few rows, for which a model has other kernels
        ("patches side by side", PATCHES),
        ("sums of patches", (66, MAX_ROWS // 64 - 1)),  # more rows than a model's step may have
    ],
)
def test_an_op_matches_numpy_with_cuda(gpu, tmp_path, name, shape):
    builder = CaseBuilder(tmp_path / "samples")
    _, program, tolerance, _ = next(case for case in builder.tower_cases() if case.name == name)
    builder.save()
    inventory = take_inventory(program, float32_kv=True)
    actual = run_tower(CudaBackend(program, inventory, gpu), program, inventory, shape)
    expected = run_tower(ReferenceBackend(program, inventory), program, inventory, shape)
    assert abs(actual - expected).max() <= tolerance * abs(expected).max()


# Quantized weights take activations in 8 bits, which NumPy does not round.
@pytest.mark.parametrize(("quant", "tolerance"), [("BF16", 1e-4), ("Q8_0", 5e-2)])
def test_a_tower_of_full_width_matches_numpy_with_cuda(gpu, tmp_path, quant, tolerance):
    layers, shape = (2, (42, 57)) if HAS_REAL_GPU else (1, (3, 3))  # a photo's, or one token's
    program = twin_tower(tmp_path, layers, Quant[quant])
    inventory = take_inventory(program, float32_kv=True)
    actual = run_tower(CudaBackend(program, inventory, gpu), program, inventory, shape)
    expected = run_tower(ReferenceBackend(program, inventory), program, inventory, shape)
    assert abs(actual - expected).max() <= tolerance * abs(expected).max()


def test_an_image_has_the_same_bits_at_any_budgets_with_cuda(gpu, folder):
    _, causes, tight = least_budgets(folder)
    assert ("gpu_memory", True) in causes
    with load(folder) as model:
        assert_same_bits(ask(model), tight)
        assert isinstance(model.engine.core.ledger.guest, CudaBackend)


def test_the_cuda_driver_is_asked_for_no_more_than_the_budget_leaves(emulated_gpu, folder):
    before = emulated_gpu.mapped_bytes, emulated_gpu.pinned_bytes
    budgets, _, _ = least_budgets(folder)
    drivers_bytes = 2 * 24 * MIB  # of the real one, for the model's kernels and the tower's
    assert 0 < emulated_gpu.peak_bytes - before[0] <= budgets["gpu_memory"] - drivers_bytes
    assert (emulated_gpu.mapped_bytes, emulated_gpu.pinned_bytes) == before


def test_a_tower_leaves_cuda_memory_before_the_models_weights_do(gpu, folder):
    with load(folder) as model:
        ledger = model.engine.core.ledger
        expected, tower_bytes = ask(model), ledger.gpu_spending.trunk
        assert ledger.guest
        with ledger.lend(0, ledger.plan.gpu.spare_bytes(ledger.kv_bytes, 8 * MIB)):
            assert ledger.guest is None
        ledger.settle()
        assert ledger.gpu_spending.trunk < tower_bytes
        model.engine.core.scheduler.cache.evict(lambda: False)
        assert_same_bits(ask(model), expected)


@pytest.mark.skipif(not driver.has_extra(), reason="needs the cuda extra")
@pytest.mark.parametrize("capability", [75, 86, 90])
def test_the_cuda_kernels_of_a_tower_of_full_width_compile(tmp_path, capability):
    program = twin_tower(tmp_path, 2, Quant.BF16)
    lowering = Lowering(program, take_inventory(program, float32_kv=True), Files(), None)
    own = [module for module in lowering.modules if module.file in ("rows.cu", "attention.cu")]
    assert [image[:4] for image in compiling.compile_modules(own, capability)] == [b"\x7fELF"] * 2
