"""A trace that the first release recorded."""

import json
import shutil

import numpy as np
import pytest

import ouzel
from tests.released.using import FILES


def test_it_gets_the_report_that_it_got_then(printed_by):
    """The hit rates under `budgets` come from a replay, so another eviction policy moves them."""
    report = json.loads(printed_by("bench", "--trace", FILES / "trace.npz", "--json"))
    text = (FILES / "trace-report.json").read_text()
    then = json.loads(text, parse_float=lambda number: pytest.approx(float(number)))
    assert {key: report[key] for key in then} == then
    assert "63" in printed_by("bench", "--trace", FILES / "trace.npz")  # its prompt tokens


def test_a_new_run_replaces_it_with_the_same_arrays(thin_gguf, tmp_path):
    path = shutil.copy(FILES / "trace.npz", tmp_path)
    with ouzel.load(thin_gguf, trace=path) as model:
        model.generate([5, 6, 7], max_tokens=1)
    with np.load(FILES / "trace.npz") as old, np.load(path) as new:
        assert (new["version"], new["token"].tolist()) == (1, [5, 6, 7])
        for name, array in old.items():
            assert (new[name].dtype, new[name].ndim) == (array.dtype, array.ndim), name
