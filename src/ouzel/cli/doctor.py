"""`ouzel doctor`: what this machine gives, and what to change."""

import json
import sys

import click


@click.command(short_help="Check this machine, and say what to change.")
@click.argument("path", required=False, type=click.Path(readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print one object in place of the block.")
def doctor(path: str | None, as_json: bool) -> None:
    """Check the CPU, its kernels, memory, the drive and the GPU. Paste the block into a bug report.

    PATH is a model, or a folder for models, whose drive is measured. Default: the Hugging Face
    cache. The exit status is 1 only if the kernels of the CPU or of CUDA are broken. A Metal or
    Vulkan GPU is compared with the CPU and raced against it again, and the result is kept.
    """
    from ouzel.diagnostics.doctor.report import DoctorReport

    if sys.stderr.isatty():
        click.echo(
            "Checking this machine, which takes a few seconds, or longer with a GPU...\n", err=True
        )
    report = DoctorReport(path)
    print(json.dumps(report.to_json()) if as_json else report.to_text(), flush=True)
    if report.is_broken:
        sys.exit(1)
