"""llama.cpp's converter, for tiny models. It runs in the peer's environment.

Its imports take ten times as long as a conversion, so it is a `ForkServer`, started with the folder
of llama.cpp. A request is FOLDER [the converter's options].

The vocabulary is written as GPT-2's, whatever the architecture. More options give layouts that
llama.cpp loads and this converter does not write:

    --older-layout          Qwen's projections of one input apart, and no list of recurrent layers
    --split-gate-up-exps    Gemma's stacked gate and up matrices apart
    --float-experts         DeepSeek V4's experts and Engram's tables from floats, and as floats
    --raw-config            config.json as it is, since transformers renames keys and layer types
"""

import json
import os
import runpy
import sys
from functools import partial
from pathlib import Path

NORMAL, CONTROL = 1, 3  # GGUF's types of token


def take_option(name):
    is_given = name in sys.argv
    if is_given:
        sys.argv.remove(name)
    return is_given


def read_vocabulary(model):
    """Tokens, their types and the splitting pattern. The converter knows only real vocabularies."""
    description = json.loads((model.dir_model / "tokenizer.json").read_text())
    ids, added = description["model"]["vocab"], {t["content"] for t in description["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    return tokens, [CONTROL if token in added else NORMAL for token in tokens], "gpt-2"


def split_gate_up(modify_tensors):
    def modify(self, data, name, layer):
        for new_name, values in modify_tensors(self, data, name, layer):
            if "ffn_gate_up_exps" in new_name:
                half = values.shape[1] // 2
                yield new_name.replace("gate_up", "gate"), values[:, :half].contiguous()
                yield new_name.replace("gate_up", "up"), values[:, half:].contiguous()
            else:
                yield new_name, values

    return modify


def write_float_experts(model, layer, projection, role):
    import numpy as np
    from conversion.base import LazyTorchTensor

    count = model.hparams["n_routed_experts"]
    names = [f"layers.{layer}.ffn.experts.{i}.{projection}.weight" for i in range(count)]
    matrices = [LazyTorchTensor.to_eager(model.model_tensors[name]()).float() for name in names]
    model.gguf_writer.add_tensor(model.format_tensor_name(role, layer), np.stack(matrices))
    return names


def write_float_engram(model, layers):
    import numpy as np
    from conversion.base import LazyTorchTensor

    tables = (model.model_tensors.pop(f"layers.{layer}.engram.embed.weight")() for layer in layers)
    joined = np.concatenate([LazyTorchTensor.to_eager(table).float() for table in tables])
    model.gguf_writer.add_tensor("per_layer_token_embd.weight", joined)


def move_float_experts(model, *which):
    for name in write_float_experts(model, *which):
        del model.model_tensors[name]


def read_raw_config(folder, *arguments, **options):
    return json.loads((folder / "config.json").read_text())


def convert(source):
    import gguf
    from conversion import base, deepseek, deepseek41, gemma, nemotron, qwen, qwen4exp
    from conversion.kimi_k3 import KimiK3Model

    base.TextModel.get_vocab_base = read_vocabulary
    base.TextModel._set_vocab_glm = base.TextModel._set_vocab_gpt2
    for model in (gemma.Gemma4Model, qwen.Qwen2MoeModel, nemotron.NemotronHModel):
        model.set_vocab = base.TextModel._set_vocab_gpt2
    KimiK3Model.set_vocab = base.TextModel._set_vocab_gpt2
    if take_option("--older-layout"):
        qwen.Qwen3_5TextModel._SHARED_INPUT_MERGES = ()
        qwen4exp.Qwen4ExpTextModel._SHARED_INPUT_MERGES = ()
        gguf.GGUFWriter.add_recurrent_layers = lambda self, layers: None
    if take_option("--split-gate-up-exps"):
        gemma.Gemma4Model.modify_tensors = split_gate_up(gemma.Gemma4Model.modify_tensors)
    if take_option("--float-experts"):
        deepseek.DeepseekV4Model._write_mxfp4_expert_tensor = write_float_experts
        deepseek41.DeepseekV41Model._write_mxfp4_experts = move_float_experts
        deepseek41.DeepseekV41Model._write_engram_tables = write_float_engram
    if take_option("--raw-config"):
        base.ModelBase.load_hparams = staticmethod(read_raw_config)
    runpy.run_path(str(source / "convert_hf_to_gguf.py"), run_name="__main__")
    os._exit(0)  # its file is closed, and taking torch apart is slow


def main():
    source = Path(sys.argv[1])
    sys.path[:1] = [str(source / "gguf-py"), str(source)]
    import conversion.base  # noqa: F401
    import torch._dynamo  # noqa: F401
    from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerFast  # noqa: F401

    serve = runpy.run_path(str(Path(__file__).parents[1] / "forking.py"))["serve"]
    serve(partial(convert, source))


if __name__ == "__main__":
    main()
