"""`ouzel completion`: the Tab key in bash, zsh and fish."""

import os
from pathlib import Path

import click
from click import shell_completion
from click.shell_completion import CompletionItem, add_completion_class

# A parameter that the help shows under one of these names completes as a path.
_FILE_NAMES = {"FILE", "PATH", "IN", "OUT"}
_FOLDER_NAMES = {"DIR"}


class _Model(click.Path):
    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        """A shell takes either names or paths, so a path that starts this way wins."""
        from ouzel.hub import SHORT_NAMES

        names = [name for name in SHORT_NAMES if incomplete and name.startswith(incomplete)]
        if names and not any(Path().glob(f"{incomplete}*")):
            return [CompletionItem(name) for name in names]
        return super().shell_complete(ctx, param, incomplete)


class _WithPaths(shell_completion.ShellComplete):
    """Paths are plain strings to the commands, which check them in their own words."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        assert isinstance(self.cli, click.Group)
        for command in self.cli.commands.values():
            for parameter in command.params:
                name = (parameter.metavar or parameter.human_readable_name).strip("[].")
                if name == "MODEL":
                    parameter.type = _Model()
                elif name in _FILE_NAMES | _FOLDER_NAMES:
                    parameter.type = click.Path(file_okay=name in _FILE_NAMES)
        return super().get_completions(args, incomplete)


@add_completion_class
class _Bash(_WithPaths, shell_completion.BashComplete): ...


@add_completion_class
class _Zsh(_WithPaths, shell_completion.ZshComplete): ...


@add_completion_class
class _Fish(_WithPaths, shell_completion.FishComplete): ...


_SHELLS: dict[str, type[_WithPaths]] = {"bash": _Bash, "zsh": _Zsh, "fish": _Fish}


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
