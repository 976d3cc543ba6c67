"""The command's entry, where every failure becomes one line and an exit status."""

import io
import logging
import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from ouzel.cli.batch import batch
from ouzel.cli.bench import bench
from ouzel.cli.chat.command import chat
from ouzel.cli.completion import complete_paths, completion
from ouzel.cli.doctor import doctor
from ouzel.cli.launch.command import launch
from ouzel.cli.plan import plan
from ouzel.cli.run import run
from ouzel.cli.serve import serve
from ouzel.cli.store import list_models, pull, rm
from ouzel.errors import OuzelError
from ouzel.options import set_caller

_INTERRUPTED = 130  # as a shell reports Ctrl-C


@click.group(
    commands=[
        run, chat, serve, launch, batch, plan, bench, pull, list_models, rm, doctor, completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)  # fmt: skip
@click.version_option(package_name="ouzel")
def ouzel() -> None:
    """Run mixture-of-experts language models larger than memory."""


complete_paths(ouzel)


def main() -> NoReturn:
    if sys.stdin is None:  # it was closed
        sys.stdin = Path(os.devnull).open()  # noqa: SIM115
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would give a pipe its legacy code page.
            stream.reconfigure(encoding="utf-8" if os.name == "nt" else None, errors="replace")
    set_caller("command")
    log = logging.getLogger("ouzel")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        sys.exit(ouzel.main(prog_name="ouzel", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "ouzel"
        message = error.format_message().rstrip(".")
        lead = " See" if message.endswith(("?", "?)")) else "; see"
        _fail(f"{message}{lead} `{command} --help`", error.exit_code)
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except OuzelError as error:
        _fail(str(error))
    except MemoryError:
        _fail("the system refuses memory; give a lower --memory, or raise `ulimit -v`")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        _fail(f"cannot use {error.filename or 'the output'}: {error.strerror}")


def _fail(message: str, status: int = 1) -> NoReturn:
    click.echo(f"error: {' '.join(message.splitlines())}", err=True)
    sys.exit(status)
