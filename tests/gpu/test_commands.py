"""`plan`, `bench`, `doctor` and the server, with a GPU and without one."""

import json
import logging
import math
import os
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

import pytest

from ouzel.backends.cuda import DEVICE, driver
from ouzel.diagnostics.doctor import gpu as doctor
from ouzel.diagnostics.doctor.kernels import CheckResults
from ouzel.diagnostics.plan.scenario import Scenario
from ouzel.diagnostics.plan.speed import estimate_on_gpu
from ouzel.formats import open_checkpoint
from ouzel.llm.config import EngineConfig
from ouzel.llm.weightless import WeightlessModel
from ouzel.memory import make_plan
from ouzel.memory.gpu_plan import make_gpu_plan
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.model_manager import ModelManager
from ouzel.server.page.routes import live_view
from tests import tiny
from tests.conftest import HAS_REAL_GPU
from tests.families import FAMILIES, folders
from tests.gpu.emulation import CONTEXT_BYTES
from tests.images import seeing
from tests.images.pictures import noise
from tests.server.calling import Server
from tests.server.scripted import listening
from tests.server.test_async_engine import metric

SHORT = ("--prompt-tokens=6", "--warmup-tokens=1", "--decode-tokens=3", "--threads=1")
MIB = 1 << 20

_EMULATE = f"""\
import sys, types
sys.path.append({str(Path(__file__).parents[2])!r})
from ouzel.backends.cuda.meter import VramMeter
from tests.gpu.emulation import CONTEXT_BYTES, emulate
facts = emulate(types.SimpleNamespace(setattr=setattr))
VramMeter.listed_bytes = lambda _: CONTEXT_BYTES + facts.mapped_bytes  # in place of NVML
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("gpu") / "tiny.gguf"
    return tiny.write_gguf(path, ["Q4_0"], layers=2, experts=40)


@pytest.fixture
def children(gpu, tmp_path, monkeypatch):
    """Child processes have the GPU too. This has them run more code as they start."""

    def start_with(code=""):
        (tmp_path / "sitecustomize.py").write_text(_EMULATE * (not HAS_REAL_GPU) + code)

    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    start_with()
    return start_with


def settings_with(**options):
    return EngineConfig.from_options(dict(threads=1, **options))


def smallest_flag(command, *arguments):
    refusal = command(*arguments, "--gpu-memory=1MiB")
    (line,) = refusal.stderr.splitlines()
    assert refusal.returncode == 1
    return "=".join(line.split()[-2:])


@pytest.mark.slow
def test_bench_reports_the_link_and_counts_it_in_the_limit(command, children, gpu, path):
    arguments = ("bench", path, *SHORT, "--memory=2GiB")
    flag = smallest_flag(command, *arguments)
    report = json.loads(command(*arguments, flag, "--json").stdout)
    machine, (run,) = report["machine"], report["runs"]
    decode = run["decode"]
    assert (machine["gpu"], run["backend"]) == (gpu.name, f"cuda-sm{gpu.capability}")
    assert flag == f"--gpu-memory={run['gpu_budget_bytes'] >> 20}MiB"
    assert CONTEXT_BYTES < run["peak_gpu_memory_bytes"] <= run["gpu_budget_bytes"]
    assert decode["gpu_hit_rate"] < decode["hit_rate"] == 1
    assert min(run["prompt"]["link_bytes"], decode["from_gpu_bytes_per_token"]) > 0
    by_link = machine["link_bytes_per_second"] / decode["to_gpu_bytes_per_token"]
    assert decode["limit_tokens_per_second"] <= by_link * 1.001
    assert 3 * sum(decode["seconds_per_token"].values()) == pytest.approx(decode["seconds"])

    table = command(*arguments).stdout
    assert "to the GPU" in table
    assert max(map(len, table.splitlines())) <= 100


@pytest.mark.slow
def test_the_smallest_budgets_of_a_plan_work_together(command, children, path):
    report = json.loads(command("plan", path, "--memory=2GiB", "--json").stdout)
    memory, gpu_memory = report["smallest_budget_bytes"], report["smallest_gpu_budget_bytes"]
    flags = (f"--memory={memory}", f"--gpu-memory={gpu_memory}", "--device=cuda")
    run = command("run", path, "Hi", "--raw", "--ignore-eos", "--max-tokens=3", *flags)
    assert run.returncode == 0
    assert "over PCIe" in run.stderr

    lines = command("plan", path, *flags).stdout.splitlines()[1:]
    assert max(map(len, lines)) <= 80
    assert sum(line.startswith("Where") for line in lines) == 2
    assert lines[-1].endswith(f"--gpu-memory {gpu_memory >> 20}MiB.")


@pytest.mark.slow
def test_the_budgets_that_a_plan_names_read_a_photo_with_cuda(command, children, tmp_path):
    folder, photo = seeing.write_folder(tmp_path / "tiny", "gemma4"), tmp_path / "photo.jpg"
    noise(400, 300).resize((4000, 3000)).save(photo)
    flags = ("--device=cuda", "--image-tokens=12")
    report = json.loads(command("plan", folder, *flags, "--memory=2GiB", "--json").stdout)
    image = report["image"]

    def run(gpu_memory):
        budgets = (f"--memory={image['smallest_budget_bytes']}", f"--gpu-memory={gpu_memory}")
        return command("run", folder, f"--image={photo}", "--max-tokens=1", *flags, *budgets)

    assert run(image["smallest_gpu_budget_bytes"]).returncode == 0
    refusal = run(report["smallest_gpu_budget_bytes"]).stderr
    assert "reading this image takes" in refusal
    assert "use --gpu-memory" in refusal


@pytest.mark.slow
@pytest.mark.parametrize("words", [["plan"], ["bench", *SHORT, "--memory=1G", "--memory=2G"]])
def test_a_command_says_once_why_it_has_no_gpu(command, path, words):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    result = command(*words, path, "--json", "--gpu-memory=1GiB", env=hidden)
    assert result.stderr.count("computing on the CPU, as") == 1
    assert '"gpu": null' in result.stdout
    (line,) = command(*words, path, "--device=cuda", env=hidden).stderr.splitlines()
    assert line.endswith("use --device cpu")


@pytest.mark.parametrize("context", [1, 3000])
def test_more_of_either_memory_is_never_slower_in_a_plan(emulated_gpu, path, context):
    settings = settings_with()
    model = WeightlessModel(lambda: open_checkpoint(path), settings, DEVICE, callers_peak=math.inf)
    on_gpu = model.on_its_device(make_plan(model.needs, 1 << 40, None, 8192), settings).gpu.needs

    def estimate(ram_bytes, gpu_bytes):
        ram_bytes += model.needs.smallest_budget(context)
        gpu_bytes += on_gpu.smallest_budget(context)
        ram = make_plan(model.needs, ram_bytes, context, 8192)
        plan = make_gpu_plan(ram, on_gpu, gpu_bytes, context, 8192)
        found = estimate_on_gpu(Scenario(model.program, plan, context), 1e9, 1e8, 1e7)
        assert max(found.peak_memory_bytes, sum(found.memory.values())) <= ram_bytes
        assert sum(found.gpu_memory.values()) <= gpu_bytes
        assert found.gpu_hit_rate <= found.hit_rate
        assert found.to_gpu_bytes_per_token >= found.disk_bytes_per_token
        return found

    spares = range(-2 * MIB, 16 * MIB, MIB)
    by_ram, by_gpu = [estimate(n, 0) for n in spares], [estimate(0, n) for n in spares]
    for less, more in (*pairwise(by_ram), *pairwise(by_gpu)):
        assert less.decode_tokens_per_second <= more.decode_tokens_per_second
    assert by_ram[0].disk_bytes_per_token > by_ram[-1].disk_bytes_per_token == 0
    assert by_ram[-1].to_gpu_bytes_per_token > by_gpu[-1].to_gpu_bytes_per_token == 0


@pytest.mark.parametrize("failures", [[], ["norm"]])
def test_doctor_describes_the_card_and_distrusts_wrong_kernels(emulated_gpu, monkeypatch, failures):
    emulated_gpu.total_bytes = emulated_gpu.mapped_bytes + 40 * MIB  # for a short probe
    monkeypatch.setattr(doctor, "check_set", lambda _: CheckResults(9, failures))
    found = doctor.check_gpu()
    assert (found.is_used, found.is_broken) == (True, bool(failures))
    assert "computes on the Emulated GPU, compute capability 8.6" in "".join(found.describe())
    assert ("Use --device cpu" in "".join(found.advise())) == bool(failures)
    assert min(found.card.link_bytes_per_second, found.card.memory_bytes_per_second) > 0


@pytest.mark.slow
def test_doctor_finds_the_one_kernel_of_the_gpu_that_differs(children):
    children("from ouzel.backends.reference import rows\nrows.rope = lambda op, x, rotation: x\n")
    verdict = doctor.check_gpu().kernels
    assert verdict.checks > 20
    with_rope = ["attention over patches 12", "attention over patches 72"]
    assert verdict.failures == ["rope by halves", "rope by neighbours", *with_rope]


@pytest.mark.slow
def test_doctor_says_that_kernels_which_do_not_compile_leave_the_gpu_idle(children):
    children(
        "from ouzel.backends.cuda import compiling\n"
        "from ouzel.backends.device import NoGpuError\n"
        "def fail(*_): raise NoGpuError('the kernels do not compile')\n"
        "compiling.images = fail\n"
    )
    found = doctor.check_gpu()
    assert (found.is_used, found.is_broken) == (False, False)
    assert list(found.advise()) == ["The GPU is idle, as the kernels do not compile."]


def test_each_served_model_keeps_its_device_and_its_gpu_budget(
    emulated_gpu, path, tmp_path, monkeypatch
):
    monkeypatch.setattr("ouzel.backends.cuda.attention.MOST_SOURCES", 0)  # leaves it to the CPU
    latent = folders.write_published(tmp_path / "latent", FAMILIES["deepseek_v3"])
    manager = ModelManager([str(latent), str(path)], settings_with())
    manager.load("latent")
    assert manager.gpu_budget_bytes is None
    first_bytes = emulated_gpu.total_bytes
    emulated_gpu.total_bytes *= 2

    with ExitStack() as stack:
        host, server = stack.enter_context(closing(AsyncEngine(manager))), Server()
        server.reset(host)
        server.port = stack.enter_context(listening(server))
        body = {"model": "tiny", "prompt": "Hi", "max_tokens": 2}
        assert server.post("/v1/completions", body).status == 200
        budget_bytes = metric(server, "gpu_budget_bytes")
        assert 0.8 < budget_bytes / first_bytes < 1
        for name in ("to_gpu_bytes", "from_gpu_bytes", "gpu_hits"):
            assert metric(server, f"{name}_total") > 0
        shown = live_view(host)["engine"]
        assert shown["gpu"]["budget_bytes"] == budget_bytes
        assert shown["gpu"]["spending"]["state"] > shown["spending"]["state"]


def test_a_server_of_several_models_says_once_that_there_is_no_gpu(
    path, monkeypatch, caplog, tmp_path
):
    caplog.set_level(logging.INFO, "ouzel")
    monkeypatch.setattr(driver, "has_extra", lambda: False)
    (other := tmp_path / "other.gguf").write_bytes(path.read_bytes())
    ModelManager([str(path), str(other)], settings_with(gpu_memory="1GiB"))
    assert caplog.text.count("computing on the CPU") == 1
