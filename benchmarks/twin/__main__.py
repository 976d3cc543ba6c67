"""Write a same-shape, random-weight GGUF twin of a large model.

    python -m benchmarks.twin gemma4-26b   OUT.gguf --vocab ggml-vocab-gemma-4.gguf    14.4 GB
    python -m benchmarks.twin gemma4-26b-tower OUT-mmproj.gguf                         1.2 GB
    python -m benchmarks.twin gemma4-26b-assistant OUT-assistant.gguf                  0.45 GB
    python -m benchmarks.twin glm4.7-flash OUT.gguf                                    18 GB
    python -m benchmarks.twin qwen3.5-35b  OUT.gguf --vocab ggml-vocab-qwen35.gguf     22 GB
    python -m benchmarks.twin qwen3.5-397b OUT.gguf --layers 4                         18 GB
    python -m benchmarks.twin qwen3.5-397b OUT.gguf --hollow               244 GB, 10 on disk
    python -m benchmarks.twin qwen3.8-flash-next OUT.gguf --hollow         66 GB, 3.6 on disk
    python -m benchmarks.twin qwen3.8-flash-next OUT.gguf --layers 8 --table-share 0.1    9.8 GB

The vocabulary files are in llama.cpp's models/ folder. Without one, the twin gets a stand-in of the
same size and kind, whose tokenizer takes less memory and time than the real one.

--hollow leaves the routed experts and any table of n-grams as file holes. That proves loading and
memory at full size on a small disk. Holes cost no I/O, so it says nothing about speed.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.twin import flash_next, gemma, gemma_assistant, gemma_tower, glm, qwen, vocabulary
from benchmarks.twin.weights import Dice
from benchmarks.twin.writing import write_twin

MODELS = {
    "gemma4-26b": (gemma.design, vocabulary.gemma_stand_in),
    "glm4.7-flash": (glm.design, vocabulary.qwen_stand_in),
    "qwen3.5-35b": (qwen.SIZE_35B.design, vocabulary.qwen_stand_in),
    "qwen3.5-397b": (qwen.SIZE_397B.design, vocabulary.qwen_stand_in),
    "qwen3.8-flash-next": (flash_next.FlashNext().design, vocabulary.qwen_stand_in),
}
COMPANIONS = {  # which have no tokenizer
    "gemma4-26b-tower": gemma_tower.design,
    "gemma4-26b-assistant": gemma_assistant.design,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.twin", usage=__doc__)
    parser.add_argument("model", choices=[*MODELS, *COMPANIONS])
    parser.add_argument("out", type=Path)
    parser.add_argument("--vocab", type=Path, help="a GGUF file whose tokenizer to copy")
    parser.add_argument("--layers", type=int, help="how many, in place of the model's own number")
    parser.add_argument("--hollow", action="store_true")
    parser.add_argument("--bias", type=float, help="router bias, relative to the token's part")
    parser.add_argument("--table-share", type=float, help="of Flash-Next's table of n-grams")
    parser.add_argument("--expert-type", choices=flash_next.EXPERT_TYPES, help="of Flash-Next")
    args = parser.parse_args()
    if args.layers is not None and args.layers < 1:
        parser.error(f"--layers must be 1 or more, not {args.layers}")

    try:
        if args.model in COMPANIONS:
            design = COMPANIONS[args.model](dice := Dice(), args.layers)
            write_twin(args.out, args.model, design, {}, dice)
        else:
            _write_model(parser, args)
    except OSError as error:
        sys.exit(f"error: {error}")


def _write_model(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    make_design, stand_in = MODELS[args.model]
    changes = {k: v for k in ("table_share", "expert_type") if (v := getattr(args, k)) is not None}
    if args.model == "qwen3.8-flash-next":
        if (args.layers or 4) < 4 or not 0 < changes.get("table_share", 1) <= 1:
            parser.error("it needs 4 layers or more, and a --table-share above 0 and up to 1")
        make_design = flash_next.FlashNext(**changes).design
    elif changes:
        parser.error("--table-share and --expert-type are only for qwen3.8-flash-next")
    dice = Dice()
    design = make_design(dice, args.layers, args.bias)
    size = design.vocabulary_size
    tokenizer = vocabulary.copied(args.vocab, size) if args.vocab else stand_in(size)
    write_twin(args.out, args.model, design, tokenizer, dice, hollow=args.hollow)


if __name__ == "__main__":
    main()
