import json
import subprocess
import sys
from pathlib import Path

import pytest

import ouzel
from ouzel.formats import LocalFile
from ouzel.hub import SHORT_NAMES, locate, pull
from ouzel.hub.cache import absence_mark
from ouzel.hub.ids import HubId, parse_id
from ouzel.hub.selection import select
from tests.hub.mock import INDEX, SHARDS, SMALL, models_fetched, refusal

Q6_K = ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]
GGUFS = [
    *Q6_K,
    *("m-Q6_K_XL.gguf", "m-UD-Q4_K_XL.gguf", "m.Q4_K_M.gguf", "m-F16.gguf", "m-BF16.gguf"),
    *("m_q4_0-it.gguf", "mmproj-F16.gguf", "mmproj-m-Q6_K.gguf", "imatrix.gguf", "config.json"),
]


def test_an_existing_path_wins_over_an_id(hub, tmp_path, monkeypatch):
    (tmp_path / "org/tiny").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert locate("org/tiny") == Path("org/tiny")
    assert locate("~/org/tiny") == tmp_path / "org/tiny"
    assert len(hub.requests) == 0


@pytest.mark.parametrize(
    "model",
    ["", "tiny", "a/b.GGUF", "./b", "../b", "/b", "~b/c", "a/b/c", "a/b:", "a\0", Path("a/b")],
)
def test_what_is_not_an_id_is_never_sent_to_the_hub(hub, model):
    assert "no file or folder" in refusal(model)
    assert len(hub.requests) == 0


def test_only_the_needed_files_are_fetched_and_weights_come_last(hub):
    hub.publish_shards()
    folder = locate("org/tiny")
    assert set(hub.fetched) == {*SMALL, INDEX, *SHARDS}
    assert hub.fetched[-2:] == SHARDS
    assert all((folder / name).read_bytes() == hub.files[name] for name in hub.fetched)


def test_a_cached_model_needs_no_network_no_write_and_no_client(hub, tmp_path):
    hub.publish_shards()
    folder = locate("org/tiny")
    times = {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}
    hub.forget()
    script = (
        "import sys; from ouzel.hub import locate; "
        "print(locate('org/tiny'), 'huggingface_hub.hf_api' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert (output, len(hub.requests)) == (f"{folder} False\n", 0)
    assert times == {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}


@pytest.mark.parametrize("name", [SHARDS[1], INDEX, "config.json", "tokenizer.json"])
def test_a_partial_download_is_completed(hub, name):
    hub.publish_shards()
    folder = locate("org/tiny")
    (folder / name).resolve().unlink()
    hub.forget()
    assert (locate("org/tiny"), set(hub.fetched)) == (folder, {name})


def test_a_file_that_the_repository_lacks_is_not_sought_again(hub):
    hub.publish("config.json", "tokenizer.json", "model.safetensors")
    folder = locate("org/tiny")
    hub.forget()
    assert (locate("org/tiny"), len(hub.requests)) == (folder, 0)


def test_kimis_ranks_are_fetched_even_if_another_program_left_them_out(hub):
    hub.publish("config.json", "tiktoken.model", "tokenizer_config.json", "model.safetensors")
    folder = locate("org/tiny")
    (folder / "tiktoken.model").resolve().unlink()
    hub.forget()
    assert (locate("org/tiny"), hub.fetched) == (folder, ["tiktoken.model"])


def test_a_folder_with_tokenizer_json_is_whole_without_a_mark_for_ranks(hub):
    hub.publish_shards()
    folder = locate("org/tiny")
    absence_mark(folder, "tiktoken.model").unlink()
    hub.forget()
    assert (locate("org/tiny"), len(hub.requests)) == (folder, 0)


@pytest.mark.parametrize(
    "shards",
    [
        [f"model-0000{number}-of-00002.safetensors" for number in "012"],  # gpt-oss
        [f"model-0000{number}-of-000002.safetensors" for number in "12"],  # DeepSeek
        [f"model-{number}-of-2.safetensors" for number in "12"],  # Kimi
    ],
)
def test_the_index_names_the_shards_and_copies_in_folders_stay_behind(hub, shards):
    copies = ["original/model.safetensors", f"original/{INDEX}", "original/config.json"]
    hub.publish(*SMALL, *shards, *copies, "metal/model.bin", "inference/config.json", "modeling.py")
    hub.files[INDEX] = json.dumps({"weight_map": dict(enumerate(shards))}).encode()
    folder = locate("org/tiny")
    assert set(hub.fetched) == {*SMALL, INDEX, *shards}
    hub.forget()
    assert (locate("org/tiny"), len(hub.requests)) == (folder, 0)


def in_parts(stem):
    return [f"{stem}-0000{number}-of-00002.gguf" for number in "12"]


SMALL_TYPES = {
    "IQ2_XS": in_parts("org_Kimi-K2-IQ2_XS/org_Kimi-K2-IQ2_XS"),
    "IQ2_XXS": ["GLM-4.5-Air.i1-IQ2_XXS.gguf"],
    "Q2_K": in_parts("Q2_K/Qwen3-235B-A22B-Q2_K"),
    "UD-Q2_K_XL": in_parts("UD-Q2_K_XL/Qwen3-235B-A22B-UD-Q2_K_XL"),
    "UD-IQ1_S": in_parts("DeepSeek-R1-UD-IQ1_S/DeepSeek-R1-UD-IQ1_S"),
    "IQ1_M": in_parts("UD-IQ1_M/GLM-5-UD-IQ1_M"),
    "IQ4_NL": ["Nemotron-3-Nano-30B-A3B-BF16-IQ4_NL.gguf"],
    "MXFP4": in_parts("gpt-oss-120b-mxfp4"),
    "MXFP4_MOE": ["Qwen3-Next-80B-A3B-MXFP4_MOE.gguf"],
}


@pytest.mark.parametrize("tag", SMALL_TYPES)
def test_the_tags_of_small_types_are_told_apart(tag):
    names = [name for parts in SMALL_TYPES.values() for name in parts]
    assert select("org/tiny", tag, names, LocalFile).files == SMALL_TYPES[tag]


@pytest.mark.parametrize(
    ("tag", "names"),
    [
        (":q6_k", Q6_K),
        (":Q6_K_XL", ["m-Q6_K_XL.gguf"]),
        (":F16", ["m-F16.gguf"]),
        (":Q4_0", ["m_q4_0-it.gguf"]),
        (":UD-Q4_K_XL", ["m-UD-Q4_K_XL.gguf"]),
        ("", ["m.Q4_K_M.gguf"]),
    ],
)
def test_a_whole_tag_fetches_one_quantization_once(hub, tag, names):
    hub.publish(*GGUFS)
    path = locate(f"org/tiny{tag}")
    assert (models_fetched(hub), path.read_bytes()) == (names, hub.files[names[0]])
    hub.forget()
    assert (locate(f"org/tiny{tag}"), len(hub.requests)) == (path, 0)


def test_a_quantization_stays_cached_when_another_comes_from_a_later_commit(hub):
    hub.publish(*GGUFS)
    path = locate("org/tiny:F16")
    hub.commit = "b" * 40
    locate("org/tiny:BF16")
    hub.forget()
    assert (locate("org/tiny:F16"), len(hub.requests)) == (path, 0)


def test_no_match_lists_the_tags(hub):
    hub.publish(*GGUFS, "../m-Q4.gguf")
    tags = "'BF16', 'F16', 'Q4_0', 'Q4_K_M', 'Q6_K', 'Q6_K_XL', 'UD-Q4_K_XL'"
    assert refusal("org/tiny:Q4").endswith(f"one of {tags}")
    assert hub.fetched == []


@pytest.mark.parametrize(("tag", "name"), [(":Q8_0", "m-MTP-Q8_0.gguf"), ("", "m-UD-Q4_K_M.gguf")])
def test_draft_heads_are_not_taken_for_models(hub, tag, name):
    heads = ["MTP/mtp-m-Q8_0.gguf", "dflash-m-Q4_K_M.gguf"]
    hub.publish("m-MTP-Q8_0.gguf", "m-UD-Q4_K_M.gguf", *heads)
    assert locate(f"org/tiny{tag}").name == name


def test_an_index_left_over_from_another_model_is_ignored(hub):
    hub.publish_shards()
    hub.files[INDEX] = json.dumps(
        {"weight_map": {"a": "model-00001-of-00009.safetensors"}}
    ).encode()
    folder = locate("org/tiny")
    assert set(SHARDS) <= set(hub.fetched)
    hub.forget()
    assert (locate("org/tiny"), len(hub.requests)) == (folder, 0)


def test_an_unsupported_variant_is_refused_before_its_weights_come(hub):
    hub.publish_shards()
    config = {"model_type": "gemma4", "text_config": {"num_kv_shared_layers": 20}}
    hub.files["config.json"] = json.dumps(config).encode()
    with pytest.raises(ouzel.ModelError, match="E2B"):
        ouzel.load("org/tiny")
    assert not set(SHARDS) & set(hub.fetched)


def test_models_that_share_a_tag_go_by_their_names(hub):
    hub.publish("big-Q8_0.gguf", "draft-Q8_0.gguf")
    assert refusal("org/tiny:Q8_0").endswith("'big-Q8_0', 'draft-Q8_0'")
    assert locate("org/tiny:draft-q8_0").name == "draft-Q8_0.gguf"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, "awq"),
        (INDEX, {"weight_map": {"a": SHARDS[0], "b": "lost.safetensors"}}, "lacks its file"),
        (INDEX, {"weight_map": {"a": "../other.safetensors"}}, "same folder"),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights_come(hub, name, content, cause):
    hub.publish_shards()
    hub.files[name] = json.dumps(content).encode()
    assert cause in refusal("org/tiny")
    assert not set(SHARDS) & set(hub.fetched)


def test_a_repository_without_a_model_is_refused(hub):
    hub.publish("config.json", "pytorch_model.bin")
    assert "no model.safetensors or GGUF" in refusal("org/tiny")
    assert "leave out :Q8_0" in refusal("org/tiny:Q8_0")


@pytest.mark.parametrize(
    "name", ["../m-Q4_0.gguf", "/m-Q4_0.gguf", "C:m-Q4_0.gguf", "a\\m-Q4_0.gguf", ".. /m-Q4_0.gguf"]
)
def test_a_name_that_could_leave_the_cache_is_not_a_model(hub, name):
    hub.publish(name)
    assert "no GGUF files" in refusal("org/tiny:Q4_0")


# The files that other projects download from each repository.
@pytest.mark.parametrize(
    ("short_name", "names"),
    [
        ("gemma4-26b", ["gemma-4-26B_q4_0-it.gguf"]),
        ("Gemma4-31B", ["gemma-4-31B_q4_0-it.gguf"]),
        ("qwen3.5-35b", ["Qwen3.5-35B-A3B-Q4_K_M.gguf"]),
        ("qwen3.6-35b", ["Qwen3.6-35B-A3B-UD-Q4_K_M.gguf"]),
        ("qwen3.5-122b", [f"Q4_K_M/Qwen3.5-122B-A10B-Q4_K_M-0000{n}-of-00003.gguf" for n in "123"]),
        ("gpt-oss-20b", ["gpt-oss-20b-MXFP4.gguf"]),
        ("gpt-oss-120b", [f"gpt-oss-120b-mxfp4-0000{n}-of-00003.gguf" for n in "123"]),
        ("nemotron-3-nano-30b", ["Nemotron-3-Nano-30B-A3B-Q4_K_M.gguf"]),
    ],
)
def test_a_short_name_picks_its_files(hub, short_name, names):
    hub.publish(*names, "m-Q8_0.gguf", "mmproj-F16.gguf")
    locate(short_name)
    assert models_fetched(hub) == names
    assert SHORT_NAMES[short_name.lower()].repository in hub.requests[0][0]


def test_a_short_name_takes_another_tag():
    assert parse_id("qwen3.5-35b:Q8_0") == HubId("unsloth/Qwen3.5-35B-A3B-GGUF", "Q8_0")


def test_an_existing_path_wins_over_a_short_name(hub, tmp_path, monkeypatch):
    (tmp_path / "gemma4-26b").touch()
    monkeypatch.chdir(tmp_path)
    assert (locate("gemma4-26b"), hub.requests) == (Path("gemma4-26b"), [])
    assert "one of granite3.1-1b, gemma4-26b" in refusal("mistral")


def test_pull_fetches_only_what_a_newer_commit_changed(hub):
    hub.publish_shards()
    old = locate("org/tiny")
    hub.commit, hub.files[SHARDS[1]] = "b" * 40, b"newer"
    hub.forget()
    assert locate("org/tiny") == old
    new = pull("org/tiny")
    assert (hub.fetched, (new / SHARDS[1]).read_bytes()) == ([SHARDS[1]], b"newer")
    assert locate("org/tiny") == new != old


@pytest.mark.parametrize("page", ["https://huggingface.co/org/tiny/tree/main", "hf.co/org/tiny"])
def test_the_address_of_a_models_page_is_its_id(page):
    assert parse_id(page) == parse_id("org/tiny") is not None


def test_the_start_of_a_short_name_gets_a_suggestion():
    assert refusal("Gemma4").endswith("did you mean gemma4-26b or gemma4-31b?")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gema4-26b", "gemma4-26b"),
        ("gemm4", "gemma4-26b or gemma4-31b"),
        ("gtp-oss", "gpt-oss-20b or gpt-oss-120b"),
        ("glm-5.3-flsh", "glm-5.3-flash"),
        ("qwen3-30b-a3b-instruct-2507", "qwen3-30b"),
        ("gemma-4-26B-A4B-it", "gemma4-26b"),
        ("qwen3:8b", "qwen3-8b"),
        ("qwen35-35b", "qwen3.5-35b"),
        ("qwen3.5-122:Q8_0", "qwen3.5-122b"),
        ("gptoss", "gpt-oss-20b or gpt-oss-120b"),
        ("minimax-m2.5", "minimax-m2.7"),
    ],
)
def test_a_mistyped_short_name_gets_a_suggestion(hub, typed, meant):
    assert refusal(typed).endswith(f"did you mean {meant}?")
    assert hub.requests == []


@pytest.mark.parametrize("typed", ["phi4", "q", "-", "qwen3-8b.gguf", "./qwen3-8b"])
def test_another_name_or_a_path_gets_none(typed):
    assert "give a GGUF file" in refusal(typed)
