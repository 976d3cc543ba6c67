"""Tags and addresses as people copy them, in repositories as their publishers lay them out."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import save

from ouzel.cli.entry import ouzel
from ouzel.formats import open_checkpoint
from ouzel.hub import locate, model_headers, pull
from tests.formats.files import write_gguf, write_safetensors
from tests.hub.mock import INDEX, models_fetched, refusal

SMOL = [f"smol-IQ2_XS/X-smol-IQ2_XS-0000{number}-of-00002.gguf" for number in "12"]
COMPANIONS = [
    "X-imatrix.gguf", "X-BF16_imatrix.gguf", "imatrix-X-BF16.gguf", "MTP/X-Q8_0-MTP.gguf",
    "MTP/X-MTP-Q4_K_M.gguf", "X.mmproj-Q8_0.gguf",
]  # fmt: skip
MODELS = [
    *SMOL, "IQ2_XS/X-IQ2_XS.gguf", "X.i1-Q4_K_M.gguf", "X-Q8_0.gguf", "X-Q8_0-mtp.gguf",
    "X-draft-Q8_0.gguf", "X-Q5_K_M-imatrix.gguf", "X+Y Q6_K.gguf",
]  # fmt: skip
PAGE = "https://huggingface.co/org/tiny"


def invoke(*arguments):
    return CliRunner().invoke(ouzel, arguments, catch_exceptions=False).stdout


def listed():
    return {row["name"]: row for row in json.loads(invoke("list", "--json"))}


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("org/tiny:smol-IQ2_XS", SMOL),
        ("org/tiny:IQ2_XS", ["IQ2_XS/X-IQ2_XS.gguf"]),
        ("org/tiny:i1-Q4_K_M", ["X.i1-Q4_K_M.gguf"]),
        ("org/tiny:Q4_K_M", ["X.i1-Q4_K_M.gguf"]),
        ("org/tiny:Q8_0", ["X-Q8_0.gguf"]),
        ("org/tiny:q8_0-MTP", ["X-Q8_0-mtp.gguf"]),
        ("org/tiny:Q5_K_M", ["X-Q5_K_M-imatrix.gguf"]),
        ("org/tiny:X-Q8_0.gguf", ["X-Q8_0.gguf"]),
        ("org/tiny:X-smol-IQ2_XS-00001-of-00002.gguf", SMOL),
        ("hf.co/org/tiny:i1-Q4_K_M", ["X.i1-Q4_K_M.gguf"]),
        (f"{PAGE}/blob/main/X-Q8_0.gguf", ["X-Q8_0.gguf"]),
        (f"{PAGE}/resolve/main/{SMOL[1]}?download=true", SMOL),
        (f"{PAGE}/tree/main/smol-IQ2_XS", SMOL),
        (f"{PAGE}?show_file_info=X-Q8_0.gguf", ["X-Q8_0.gguf"]),
        ("http://www.hf.co/org/tiny/blob/main/X%2BY%20Q6_K.gguf#top", ["X+Y Q6_K.gguf"]),
    ],
)
def test_a_tag_or_an_address_is_pulled_found_listed_and_removed(hub, name, files):
    hub.publish(*MODELS, *COMPANIONS)
    path = pull(name)
    assert (models_fetched(hub), path.read_bytes()) == (files, hub.files[files[0]])
    hub.forget()
    (shown,) = listed()
    assert (locate(name), locate(shown), hub.requests) == (path, path, [])
    invoke("rm", "--yes", name)
    assert listed() == {}


@pytest.mark.parametrize("name", ["org/tiny", "org/tiny:Q8_0", f"{PAGE}/blob/main/X-Q8_0.gguf"])
def test_files_beside_the_only_model_are_not_taken_for_it(hub, tmp_path, name):
    hub.publish(*COMPANIONS)
    hub.files["X-Q8_0.gguf"] = write_gguf(tmp_path / "m.gguf")[0].read_bytes()
    with model_headers(name) as planned:
        assert planned.download_bytes == len(hub.files["X-Q8_0.gguf"])
    assert locate(name).name == "X-Q8_0.gguf"
    assert refusal("org/tiny:Q4_K_M").endswith("one of 'Q8_0'")


def test_a_cached_variant_does_not_stand_in_for_the_model_that_a_tag_means(hub):
    hub.publish(*MODELS, "X-UD-Q2_K.gguf", "X-Q2_K.gguf")
    pull("org/tiny:smol-IQ2_XS")
    pull("org/tiny:UD-Q2_K")
    assert set(listed()) == {"org/tiny:smol-IQ2_XS", "org/tiny:UD-Q2_K"}
    assert "which has UD-Q2_K, smol" in refusal("org/tiny:IQ2_XS", lambda n: invoke("rm", "-y", n))
    assert locate("org/tiny:IQ2_XS").name == "X-IQ2_XS.gguf"
    assert locate("org/tiny:Q2_K").name == "X-Q2_K.gguf"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("org/tiny:smol-Q8_0", "no model tagged smol-Q8_0"),
        (f"{PAGE}/blob/main/X-Q5_K_M.gguf", "no model tagged X-Q5_K_M.gguf"),
        (f"{PAGE}/blob/main/MTP/X-Q8_0-MTP.gguf", "no model tagged MTP/"),
        (f"{PAGE}/blob/v2/X-Q8_0.gguf", "revision v2"),
        (f"{PAGE}/blob/main/X%0A.gguf", "no file or folder"),
    ],
)
def test_what_names_no_model_gets_no_other(hub, name, cause):
    hub.publish(*MODELS, *COMPANIONS)
    assert cause in refusal(name)
    assert hub.fetched == []


@pytest.mark.parametrize("is_published", [True, False])
def test_an_index_may_name_a_vision_tower_in_a_folder(hub, tmp_path, is_published):
    folder, tower = tmp_path / "published", "optiq/optiq_vision.safetensors"
    folder.mkdir()
    write_safetensors(folder, sharded=True)
    hub.publish_folder(folder)
    index = json.loads(hub.files[INDEX])
    index["weight_map"]["vision_tower.a"] = tower
    hub.files[INDEX] = json.dumps(index).encode()
    if is_published:
        hub.files[tower] = save({"vision_tower.a": np.ones(4, np.float32)})

    with model_headers("org/tiny") as planned:
        tensors, size = set(planned.open().tensors), planned.download_bytes
    path = pull("org/tiny")
    assert set(open_checkpoint(path).tensors) == tensors >= set(open_checkpoint(folder).tensors)
    hub.forget()
    assert (locate("org/tiny"), hub.requests) == (path, [])
    assert listed()["org/tiny"]["size_bytes"] == size


TABLE = "X-Engram-IQ4_NL.gguf"


def with_table(tag, is_counted):
    """Three parts. The table may count as a fourth, and keeps its own name."""
    return [f"{tag}/X-1-{tag}-0000{n}-of-0000{3 + is_counted}.gguf" for n in (1, 2, 3)]


@pytest.mark.parametrize("is_counted", [False, True])
def test_an_engram_table_comes_with_the_first_model_and_goes_with_the_last(hub, is_counted):
    small, large = (with_table(tag, is_counted) for tag in ("IQ1_M", "IQ2_XS"))
    hub.publish(TABLE, *small, *large, "Y-Q8_0.gguf")
    snapshot = pull("org/tiny:Q8_0").parent
    assert hub.fetched == ["Y-Q8_0.gguf"]
    assert [pull(f"org/tiny:{tag}") for tag in ("IQ1_M", "IQ2_XS")] == [
        snapshot / parts[0] for parts in (small, large)
    ]
    assert sorted(hub.fetched[1:]) == sorted([TABLE, *small, *large])
    assert sorted(listed()) == [f"org/tiny:{tag}" for tag in ("IQ1_M", "IQ2_XS", "Q8_0")]
    for tag, is_kept in [("IQ1_M", True), ("IQ2_XS", False)]:
        invoke("rm", "--yes", f"org/tiny:{tag}")
        assert (snapshot / TABLE).exists() == is_kept


@pytest.mark.parametrize("is_counted", [False, True])
@pytest.mark.parametrize("failing", range(4))
def test_a_download_with_a_table_resumes_wherever_it_stopped(hub, is_counted, failing):
    hub.publish(*(files := [TABLE, *with_table("IQ1_M", is_counted)]))
    hub.refusals[files[failing]] = (403, "")
    assert "org/tiny" in refusal("org/tiny:IQ1_M")
    hub.refusals.clear()
    snapshot = locate("org/tiny:IQ1_M").parents[1]
    assert all((snapshot / name).exists() for name in files)


def test_a_model_that_is_named_like_a_table_is_a_model(hub, mixed_gguf):
    hub.files |= {f"X-Engram-{tag}.gguf": mixed_gguf.read_bytes() for tag in ("Q4_K_M", "Q8_0")}
    path = pull("org/tiny:Q8_0")
    assert listed()["org/tiny:Q8_0"]["status"] == "ready"
    assert open_checkpoint(path.parent).name == str(path)
