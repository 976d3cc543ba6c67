"""The same budget gives the same context, although the size of the process differs."""

import json
import re
import subprocess
import sys

import pytest

import ouzel
from ouzel.llm import loading, weightless
from tests import tiny

MIB = 1 << 20


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    keys = {"granitemoe.context_length": 1 << 20}
    return tiny.write_gguf(tmp_path_factory.mktemp("model") / "tiny.gguf", ["Q8_0"], keys=keys)


def test_no_size_near_that_of_a_real_process_changes_the_context(path):
    program = f"""if True:
        import ouzel
        from ouzel.llm import weightless
        measured = weightless.resident_bytes()
        for more in range(-3 << 20, 6 << 20, 700_000):
            weightless.resident_bytes = lambda: measured + more
            with ouzel.load({str(path)!r}, memory="200MiB", device="cpu") as model:
                try:
                    model.generate([1] * model.context, schema={{"type": "array"}})
                except ouzel.ContextError as error:
                    print(model.context, error.context)
    """
    [contexts] = set(subprocess.check_output([sys.executable, "-c", program]).splitlines())
    alone, beside_grammar = map(int, contexts.split())
    assert alone > beside_grammar > 10_000


@pytest.mark.parametrize("held_mib", [60, 333, 1000, 2001])
def test_the_smallest_budget_and_a_context_that_is_asked_for_need_no_headroom(
    path, smallest_budget, monkeypatch, held_mib
):
    bare = smallest_budget(path, context=9000)
    for module in (loading, weightless):
        monkeypatch.setattr(module, "resident_bytes", lambda: held_mib * MIB)
    assert smallest_budget(path, context=9000) == bare + held_mib * MIB
    with ouzel.load(path, memory=bare + held_mib * MIB, context=9000) as model:
        assert model.context == 9000
    with ouzel.load(path, memory=smallest_budget(path)) as model:
        plan = model.plan
        assert model.context >= 512
        assert plan.spare_bytes(plan.needs.kv_bytes(model.context), 0) >= 0


def test_the_budget_that_a_grammar_asks_for_holds_its_prompt(path, smallest_budget, monkeypatch):
    for module in (loading, weightless):
        monkeypatch.setattr(module, "resident_bytes", lambda: 40 * MIB)
    with ouzel.load(path, memory=smallest_budget(path)) as model:
        needs = model.plan.needs
    with ouzel.load(path, memory=needs.smallest_budget(5000, 9 * MIB)) as model:
        assert model.plan.context_beside(9 * MIB) >= 5000


@pytest.mark.slow
def test_plan_gives_the_context_of_run_each_time(path, command):
    def context():
        report = json.loads(command("plan", path, "--memory=200MiB", "--json").stdout)
        [own] = [e for e in report["estimates"] if e["budget_bytes"] == 200 * MIB]
        return own["longest_context"]

    refusal = command("run", path, "--memory=200MiB", stdin=b"a " * 200_000).stderr
    assert context() == context() == context() == int(re.search(r"holds (\d+)", refusal)[1])
