import random

import numpy as np
import pytest

from ouzel import RequestError
from ouzel.tracing import file, read_trace
from tests import traces

PICKS = [[[0, 1], [2, 3]]] * 3
FAULTS = {
    "newer": ({"version": 2}, "version 2; upgrade"),
    "no-version": ({"version": None}, "not a trace"),
    "no-column": ({"token": None}, "damaged"),
    "short": ({"layer": [0]}, "damaged"),
    "no-such-layer": ({"layer": [0, 2] * 3}, "damaged"),
    "no-such-expert": ({"expert_counts": [4, 3]}, "damaged"),
    "no-pick": ({"experts": np.full((6, 2), -1)}, "damaged"),
    "fractions": ({"experts": np.zeros((6, 2))}, "damaged"),
    "pickled": ({"token": np.array([None] * 6)}, "damaged"),
    "countless": ({"expert_counts": [4, 1 << 40]}, "damaged"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(tmp_path, fault):
    changes, message = FAULTS[fault]
    with pytest.raises(RequestError, match=message):
        read_trace(traces.write(tmp_path / "trace", PICKS, 4, **changes))


def test_absent_foreign_and_huge_files_are_refused(tmp_path, monkeypatch, mixed_gguf):
    monkeypatch.setattr(file, "_MOST_BYTES", 100)
    for path, message in {
        tmp_path / "absent": "there is no file",
        tmp_path: "not a trace",
        mixed_gguf: "not a trace",
        traces.write(tmp_path / "trace", PICKS, 4): "holds over 100 B",
    }.items():
        with pytest.raises(RequestError, match=message):
            read_trace(path)


def test_a_changed_byte_is_refused_or_harmless(tmp_path):
    path, chance, refusals = traces.write(tmp_path / "trace", PICKS, 4), random.Random(0), 0
    whole = path.read_bytes()
    for _ in range(150):
        data = bytearray(whole)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path.write_bytes(data)
        try:
            assert read_trace(path).experts.tolist() == [[0, 1], [2, 3]] * 3
        except RequestError:
            refusals += 1
    assert refusals > 75
