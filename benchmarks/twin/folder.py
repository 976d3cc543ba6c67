"""The twins that the benchmarks use, kept in one folder and built when they are first needed."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_GEMMA_VOCABULARY, _QWEN_VOCABULARY = "ggml-vocab-gemma-4.gguf", "ggml-vocab-qwen35.gguf"
_RECIPES = {
    "gemma": (_GEMMA_VOCABULARY, "gemma4-26b"),
    "gemma-6": (_GEMMA_VOCABULARY, "gemma4-26b", "--layers=6"),
    "gemma-mmproj": (None, "gemma4-26b-tower"),
    "qwen-35b": (_QWEN_VOCABULARY, "qwen3.5-35b"),
    "qwen-35b-6": (_QWEN_VOCABULARY, "qwen3.5-35b", "--layers=6"),
    "qwen-35b-16": (_QWEN_VOCABULARY, "qwen3.5-35b", "--layers=16"),
    "qwen-397b-hollow": (_QWEN_VOCABULARY, "qwen3.5-397b", "--hollow"),
    "qwen-397b-4": (_QWEN_VOCABULARY, "qwen3.5-397b", "--layers=4"),
    "qwen-397b-8": (_QWEN_VOCABULARY, "qwen3.5-397b", "--layers=8"),
    "flash-next-hollow": (_QWEN_VOCABULARY, "qwen3.8-flash-next", "--hollow"),
    "flash-next-8": (_QWEN_VOCABULARY, "qwen3.8-flash-next", "--layers=8", "--table-share=0.1"),
}


@dataclass(frozen=True)
class TwinFolder:
    folder: Path
    peer: Path  # the folder that benchmarks/peer has filled, for llama.cpp's vocabularies

    def get(self, name: str) -> Path:
        path = self.folder.resolve() / f"{name}.gguf"
        if not path.exists():
            self._build(path, *_RECIPES[name])
        return path

    def _build(self, path: Path, vocabulary: str | None, model: str, *flags: str) -> None:
        """In a process of its own, since reading a vocabulary takes over a gigabyte."""
        print(f"building {path}", file=sys.stderr)
        self.folder.mkdir(parents=True, exist_ok=True)
        arguments = [model, str(path), *flags]
        if vocabulary:
            arguments += ["--vocab", str(self.peer.resolve() / "llama.cpp/models" / vocabulary)]
        command = [sys.executable, "-m", "benchmarks.twin", *arguments]
        if status := subprocess.run(command, cwd=Path(__file__).parents[2]).returncode:
            sys.exit(status)
