"""Checks an installed Ouzel, using only what installing it brings. Run it with that Python."""

import json
import pkgutil
import re
import shutil
import struct
import subprocess
import sysconfig
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import tokenizers

import ouzel

SOURCE = Path(__file__).resolve().parents[2] / "src/ouzel"
INSTALLED = Path(ouzel.__file__).resolve().parent
WIDTH, HIDDEN, EXPERTS, VOCABULARY = 64, 32, 4, 256


def start(*arguments, **options):
    command = shutil.which("ouzel", path=sysconfig.get_path("scripts"))
    assert command, "the command `ouzel` was not installed"
    return subprocess.run([command, *arguments], stdin=subprocess.DEVNULL, timeout=600, **options)


def run(*arguments):
    """The installed command's JSON."""
    result = start(*arguments, "--json", stdout=subprocess.PIPE)
    assert result.returncode == 0, result.stdout.decode()
    return json.loads(result.stdout)


def write_model(folder):
    """A Granite of one layer, with random weights and a token for each byte."""
    config = {
        "model_type": "granitemoe", "vocab_size": VOCABULARY, "hidden_size": WIDTH,
        "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2,
        "num_experts_per_tok": 2, "max_position_embeddings": 128, "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True, "eos_token_id": 0,
    }  # fmt: skip
    (folder / "config.json").write_text(json.dumps(config))

    shapes = {
        "embed_tokens": (VOCABULARY, WIDTH),
        "norm": (WIDTH,),
        "layers.0.input_layernorm": (WIDTH,),
        **{f"layers.0.self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"},
        "layers.0.post_attention_layernorm": (WIDTH,),
        "layers.0.block_sparse_moe.router.layer": (EXPERTS, WIDTH),
        "layers.0.block_sparse_moe.input_linear": (EXPERTS, 2 * HIDDEN, WIDTH),
        "layers.0.block_sparse_moe.output_linear": (EXPERTS, WIDTH, HIDDEN),
    }
    random, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        values = random.normal(0, 0.2, shape).astype("<f4").tobytes()
        place = [len(data), len(data) + len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": place}
        data += values
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {letter: index for index, letter in enumerate(alphabet)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def check_files():
    """Every file of the source is installed, such as the web page. So is the kernels' header."""
    assert INSTALLED != SOURCE, "this Python imports the checkout, and not an installed Ouzel"
    files = [path.relative_to(SOURCE) for path in SOURCE.rglob("*") if path.is_file()]
    assert Path("py.typed") in files
    wanted = [file for file in files if file.suffix != ".pyc" and not file.match("_native.*")]
    wanted.append(Path("backends/cuda/kernels/_step.cuh"))  # which only the build writes
    missing = [str(file) for file in wanted if not (INSTALLED / file).is_file()]
    assert not missing, f"the package lacks {missing}"


def check_imports():
    """No module needs a package that only developers have. One needs the extra `ray`."""
    for module in pkgutil.walk_packages(ouzel.__path__, "ouzel."):
        if not re.search(r"\.(__main__|batch\.cluster)$", module.name):
            import_module(module.name)


def check_doctor(folder):
    report = run("doctor", folder)
    print(json.dumps(report, indent=2))
    errors = [part["error"] for part in report.values() if type(part) is dict and part.get("error")]
    assert not errors, errors
    assert len(report["kernels"]["sets"]) > 1, "only the portable kernels run"


def check_generation(folder):
    """The command and the API give the same tokens, on different numbers of threads."""
    options = ["--raw", "--max-tokens=8", "--seed=1", "--ignore-eos", "--threads=1"]
    tokens = run("run", folder, "Hello", *options)["tokens"]
    assert len(tokens) == 8
    with ouzel.load(folder) as model:
        assert model.generate("Hello", max_tokens=8, seed=1, ignore_eos=True).tokens == tokens


def check_batch(folder):
    """Without Ray a job runs here, and `--ray` says what to install."""
    source, target = folder / "in.jsonl", folder / "out.jsonl"
    source.write_text('{"prompt": "Hello"}')
    job = ["batch", folder, source, "-o", target, "--raw", "--max-tokens=8", "--ignore-eos"]
    assert b"pip install '.[ray]'" in start(*job, "--ray=auto", stderr=subprocess.PIPE).stderr
    start(*job, check=True)
    assert json.loads(target.read_bytes())["response"]["body"]["usage"]["completion_tokens"] == 8


def main():
    check_files()
    check_imports()
    with tempfile.TemporaryDirectory() as folder:
        check_doctor(folder)
        write_model(Path(folder))
        check_generation(folder)
        check_batch(Path(folder))
    print(f"The smoke test passed, on {INSTALLED}")


if __name__ == "__main__":
    main()
