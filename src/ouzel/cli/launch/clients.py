"""The coding agents, and how one run of each is pointed at a server without its config files."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ouzel.diagnostics.plan import AGENT_PROMPT_TOKENS

_MODEL = "ouzel"  # a server with one model answers to any name
_TIMEOUT_MILLISECONDS = 24 * 3600 * 1000  # on a CPU, a first prompt can take over an hour


class Endpoint(NamedTuple):
    url: str
    api_key: str
    context: int
    reads_images: bool = False

    @property
    def answer_tokens(self) -> int:
        """The room that a client keeps for an answer. It compacts the conversation to leave it."""
        return min(8192, self.context // 8)


class Setup(NamedTuple):
    arguments: list[str]  # they go before the user's
    environment: dict[str, str]


class Client(NamedTuple):
    title: str
    package: str  # on npm
    prompt_tokens: int  # about, in its first request
    set_up: Callable[[Endpoint, Path], Setup]  # may write to the folder, which is temporary


def _claude(endpoint: Endpoint, folder: Path) -> Setup:
    clouds = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
    environment = {
        "ANTHROPIC_BASE_URL": endpoint.url,
        "ANTHROPIC_AUTH_TOKEN": endpoint.api_key,
        "ANTHROPIC_API_KEY": "",
        "ANTHROPIC_MODEL": _MODEL,
        **{f"ANTHROPIC_DEFAULT_{size}_MODEL": _MODEL for size in ("HAIKU", "SONNET", "OPUS")},
        **{f"CLAUDE_CODE_USE_{cloud}": "" for cloud in clouds},
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(endpoint.context),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(endpoint.answer_tokens),
        "API_TIMEOUT_MS": str(_TIMEOUT_MILLISECONDS),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    settings = {
        "env": environment,  # or the user's settings could send the conversation elsewhere
        "disableAutoMode": "disable",  # it is the default, and needs Anthropic's servers
    }
    (path := folder / "settings.json").write_text(json.dumps(settings))
    return Setup([f"--settings={path}"], environment)


def _codex(endpoint: Endpoint, folder: Path) -> Setup:
    provider = {
        "name": "Ouzel",
        "base_url": f"{endpoint.url}/v1",
        "wire_api": "responses",
        "env_key": "OUZEL_API_KEY",
    }
    settings = {
        "model": _MODEL,
        "model_provider": "ouzel",
        "model_context_window": endpoint.context,
        "model_auto_compact_token_limit": endpoint.context - endpoint.answer_tokens,
        **{f"model_providers.ouzel.{name}": value for name, value in provider.items()},
    }
    arguments = [f"--config={name}={value}" for name, value in settings.items()]
    return Setup(arguments, {"OUZEL_API_KEY": endpoint.api_key})


def _opencode(endpoint: Endpoint, folder: Path) -> Setup:
    limit = {"context": endpoint.context, "output": endpoint.answer_tokens}
    # Unless it is told, OpenCode sends an error's text in place of each image.
    sight = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{endpoint.url}/v1", "apiKey": endpoint.api_key, "timeout": False},
        "models": {_MODEL: {"limit": limit, **(sight if endpoint.reads_images else {})}},
    }
    config = {
        "model": f"ouzel/{_MODEL}",
        "small_model": f"ouzel/{_MODEL}",
        "enabled_providers": ["ouzel"],  # or one of the user's agents might name a cloud's model
        "provider": {"ouzel": provider},
    }
    return Setup([], {"OPENCODE_CONFIG_CONTENT": json.dumps(config)})


CLIENTS = {  # by the name of the program
    "claude": Client("Claude Code", "@anthropic-ai/claude-code", AGENT_PROMPT_TOKENS, _claude),
    "codex": Client("Codex", "@openai/codex", 9_000, _codex),
    "opencode": Client("OpenCode", "opencode-ai", 7_000, _opencode),
}
