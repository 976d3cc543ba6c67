"""`ouzel completion`: the Tab key in bash, zsh and fish."""

import os
from pathlib import Path

import click
from click.shell_completion import BashComplete, CompletionItem, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}
_PATH_METAVARS = {"MODEL", "FILE", "PATH", "IN", "OUT", "DIR"}


class _PathText(click.types.StringParamType):
    """Completes as a path. Unlike `click.Path`, it leaves checking the path to the command."""

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        # A shell takes either names or paths, so a path that starts this way wins.
        if _metavar(param) == "MODEL" and incomplete:
            from ouzel.hub import SHORT_NAMES

            names = [name for name in SHORT_NAMES if name.startswith(incomplete)]
            if names and not any(Path().glob(f"{incomplete}*")):
                return [CompletionItem(name) for name in names]
        return [CompletionItem(incomplete, "dir" if _metavar(param) == "DIR" else "file")]


def complete_paths(group: click.Group) -> None:
    """Make Tab complete each parameter that the help shows as a path or a model."""
    for command in group.commands.values():
        for parameter in command.params:
            if _metavar(parameter) in _PATH_METAVARS:
                parameter.type = _PathText()


def _metavar(parameter: click.Parameter) -> str:
    return (parameter.metavar or parameter.human_readable_name).strip("[].")


@click.command(short_help="Print a shell's completion script.")
@click.argument("shell", type=click.Choice(list(_SHELLS)), required=False)
@click.pass_context
def completion(context: click.Context, shell: str | None) -> None:
    """Print the script that completes commands, options and paths. The default shell is $SHELL.

    \b
    bash, in ~/.bashrc:    eval "$(ouzel completion bash)"
    zsh, after compinit:   eval "$(ouzel completion zsh)"
    fish, in config.fish:  ouzel completion fish | source
    """
    shell = shell or Path(os.environ.get("SHELL", "")).stem
    if shell not in _SHELLS:
        raise click.UsageError("$SHELL is not bash, zsh or fish, so name one of them")
    script = _SHELLS[shell](context.find_root().command, {}, "ouzel", "_OUZEL_COMPLETE").source()
    click.echo(script.encode(), nl=False)  # as bytes, or Windows would write CRLF
