"""The options that the commands share, made from the fields that declare them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ouzel.engine.sampling_params import SamplingParams
from ouzel.llm.config import EngineConfig
from ouzel.llm.thinking import EFFORTS, should_think
from ouzel.options import check_options, flag, options_of
from ouzel.signals import exit_on_termination

if TYPE_CHECKING:
    from ouzel.llm.model import Model

_Command = TypeVar("_Command", bound=Callable[..., None])

MODEL_HELP = (
    "MODEL is a .gguf file, a checkpoint folder, a Hugging Face id (ORG/NAME[:QUANT]), "
    "or a name that `ouzel list` shows, such as gemma4-26b."
)


def flags_of(declaring: type, *names: str) -> Callable[[_Command], _Command]:
    """Adds a flag for each option of a dataclass, or only for those named."""

    def add(command: _Command) -> _Command:
        for name, option in reversed(options_of(declaring).items()):
            if option.help and (not names or name in names):
                command = click.option(
                    flag(name),
                    type=click.Choice(option.choices) if option.choices else option.kind,
                    is_flag=option.kind is bool,
                    default=None,
                    multiple=option.repeats,
                    metavar=option.metavar,
                    help=option.help,
                )(command)
        return command

    return add


machine_options = flags_of(EngineConfig, "threads", "device", "gpu_memory", "kv_type", "mirror")


def thinking_options(command: _Command) -> _Command:
    """Add --think, --no-think and --reasoning-effort, which `should_think` combines."""
    text = f"How hard to reason: {', '.join(EFFORTS)}."
    levels = click.Choice(EFFORTS)
    command = click.option("--reasoning-effort", type=levels, metavar="LEVEL", help=text)(command)
    text = "Reason before answering. Default: the model's."
    return click.option("--think/--no-think", default=None, help=text)(command)


def shared_options(command: _Command) -> _Command:
    """Add the argument MODEL, and the flags for loading it and for generating."""
    command = thinking_options(flags_of(SamplingParams)(command))
    command = click.option("--system", metavar="TEXT", help="The system message.")(command)
    return click.argument("model")(flags_of(EngineConfig)(command))


def open_with(model: str, options: dict[str, Any]) -> tuple["Model", dict[str, Any]]:
    """Load the model, and return it with the options that are left for generating."""
    from ouzel.cli.fetching import fetch
    from ouzel.llm.loading import open_model

    config, generating = split_options(options)
    if config.trace:
        exit_on_termination()  # so that the model is closed, which completes the trace
    return open_model(fetch(model, config.speculate), config), generating


def split_options(options: dict[str, Any]) -> tuple[EngineConfig, dict[str, Any]]:
    """The config and the other given options, checked now so that a typo waits for no download."""
    from ouzel.llm.loading import check_early

    others = {name: value for name, value in options.items() if value not in (None, ())}
    loading = {name: others.pop(name, None) for name in options_of(EngineConfig)}
    sampling = {name: others.get(name) for name in options_of(SamplingParams)}
    check_options(SamplingParams, sampling, flag)
    should_think(others.get("think"), others.get("reasoning_effort"))
    check_early(config := EngineConfig.from_options(loading))
    return config, others


def refuse_beside_raw(
    raw: bool,
    system: str | None,
    think: bool | None,
    template: str | None,
    effort: str | None = None,
) -> None:
    given = {
        "--system": system,
        "--think" if think else "--no-think": think,
        "--reasoning-effort": effort,
        "--chat-template": template,
    }
    if raw and (flags := [name for name, value in given.items() if value is not None]):
        raise click.UsageError(f"{flags[0]} needs the chat template, which --raw turns off")


def opening_messages(system: str | None) -> list[dict[str, str]]:
    return [] if system is None else [{"role": "system", "content": system}]
