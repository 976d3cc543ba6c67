"""`ouzel doctor`, as a user meets it. The quick tests leave the kernels to their own file."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from huggingface_hub import constants

from ouzel.backends.cuda import driver
from ouzel.cli.doctor import doctor
from ouzel.diagnostics import bandwidth
from ouzel.diagnostics.doctor import cpu, drive, kernels, memory
from ouzel.diagnostics.kernel_checks.comparing import instruction_sets

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs sh and LD_PRELOAD")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In a home of its own, with brief measurements, and kernels that are taken to be right."""
    (tmp_path / "ann").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "ann"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "ann/cache/hub"))
    monkeypatch.setattr(kernels, "check_set", lambda _: kernels.CheckResults(9, []))
    monkeypatch.setattr(driver, "has_extra", lambda: False)
    monkeypatch.setattr(memory, "_WATCH_SECONDS", 0.001)
    monkeypatch.setattr(drive, "_SECONDS", 0.001)
    monkeypatch.setattr(bandwidth, "_CHUNK_BYTES", 1 << 16)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(doctor, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return invoke


def test_the_block_has_every_heading_and_the_cache_is_left_alone(run, tmp_path):
    lines = run().splitlines()
    assert lines[0] == lines[-1] == "```"
    headings = [line.split()[0] for line in lines[1 : lines.index("")] if line[0] != " "]
    assert headings == ["Software", "CPU", "Memory", "Kernels", "Drive", "GPU"]
    assert not [line for line in lines if "not checked" in line or "not measured" in line]
    assert list((tmp_path / "ann").iterdir()) == []


@pytest.mark.parametrize("options", [(), ("--json",)], ids=["block", "json"])
def test_no_secret_and_no_home_is_shown(run, tmp_path, monkeypatch, options):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setenv("https_proxy", "http://ann:secret@proxy.example")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "ann/cache"))
    text = str(run(*options))
    assert all(word in text for word in ("HF_TOKEN", "https_proxy", "~/cache/hub"))
    assert not any(word in text for word in ("secret", "proxy.example", str(tmp_path)))


def test_a_neighbour_of_home_keeps_its_name(run, tmp_path):
    (tmp_path / "anna").mkdir()
    assert run(tmp_path / "anna", "--json")["drive"]["path"] == str(tmp_path / "anna")


def test_a_model_is_measured_by_its_own_files_without_writing(run, mixed_gguf, monkeypatch):
    monkeypatch.delattr(bandwidth, "scratch_file")
    for path in (mixed_gguf, mixed_gguf.parent):
        found = run(path, "--json")["drive"]
        assert found["model_bytes"] == mixed_gguf.stat().st_size
        assert found["bytes_per_second"] > 0


@pytest.mark.parametrize("name", ["absent", "notes.txt"])
def test_a_path_that_is_no_model_is_named_and_the_rest_goes_on(run, tmp_path, name):
    (tmp_path / "notes.txt").write_text("These are no weights.")
    found = run(tmp_path / name, "--json")
    assert name in found["drive"]["error"]
    assert (found["gpu"]["devices"], found["gpu"]["is_used"]) == ([], False)


def test_a_check_that_raises_stops_no_other(run, monkeypatch):
    monkeypatch.setattr(cpu, "check_cpu", lambda: {}["name"])
    found = run("--json")
    assert found["cpu"] == {"error": "KeyError: 'name'"}
    assert found["memory"]["available_bytes"] > 0


def test_a_core_that_does_not_load_is_broken(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "ouzel.diagnostics.kernel_checks.comparing", None)
    assert "Install Ouzel again" in run(status=1)


@on_linux
@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'NVIDIA RTX 4070, 12282 MiB, 570.1'", "NVIDIA RTX 4070, 12282 MiB, driver 570.1"),
        ("echo 'NVIDIA RTX 4070, 12282 MiB, 570.1'", "GPU is idle, as the cuda extra is not"),
        ("echo 'No driver'; exit 9", "nvidia-smi failed (No driver)"),
    ],
    ids=["present", "idle", "failing"],
)
def test_the_gpu_is_what_nvidia_smi_says(run, tmp_path, script, words):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert words in run()


@pytest.mark.slow
def test_a_wrong_kernel_fails_the_real_command_on_its_instruction_set_alone(command, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "if os.environ.get('OUZEL_KERNELS') == 'portable':\n"
        "    from ouzel.backends.reference import rows\n"
        "    rows.rope = lambda op, x, rotation: x\n"
    )
    result = command("doctor", tmp_path, "--json", env={"PYTHONPATH": str(tmp_path)})
    sets = json.loads(result.stdout)["kernels"]["sets"]
    assert result.returncode == 1
    assert list(sets) == instruction_sets()
    failures = {name: found["failures"] for name, found in sets.items() if found["failures"]}
    assert failures == {"portable": ["rope by halves", "rope by neighbours"]}


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("fault", ["open", "read"])
def test_direct_reads_that_are_refused_are_reported(command, mixed_gguf, tmp_path, fault):
    source, library = Path(__file__).parents[2] / "backends/faulty_disk.cpp", tmp_path / "disk.so"
    subprocess.run(["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", library], check=True)
    faults = {"LD_PRELOAD": str(library), "FAULT": fault, "FAULT_FILE": mixed_gguf.name}
    result = command("doctor", mixed_gguf, env=faults)
    assert result.returncode == 0
    assert "direct I/O is refused" in result.stdout
