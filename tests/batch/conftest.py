import logging
from typing import NamedTuple

import pytest

from ouzel import OuzelError
from ouzel.cli import batch as batch_command
from ouzel.options import set_caller
from tests import tiny
from tests.batch.files import read_results, write_lines


class Ending(NamedTuple):
    has_failed: bool  # so that the status is not 0
    said: str
    results: list


@pytest.fixture(scope="session")
def thin_gguf(tmp_path_factory):
    return tiny.write_gguf(tmp_path_factory.mktemp("thin") / "thin.gguf", ["Q8_0"], layers=1)


@pytest.fixture(scope="session")
def dated_gguf(tmp_path_factory):
    """Its template shows the time to the microsecond."""
    keys = {"tokenizer.chat_template": "{{ strftime_now('%F %T %f') }}" + tiny.TEMPLATE}
    path = tmp_path_factory.mktemp("dated") / "dated.gguf"
    return tiny.write_gguf(path, ["Q8_0"], layers=1, keys=keys)


@pytest.fixture
def job(thin_gguf, tmp_path, capsys, caplog, monkeypatch):
    """Runs the command in this process. Without `lines`, the input is there already.

    The results of a CSV or a workbook are its rows, with the header.
    """
    monkeypatch.setattr(batch_command, "exit_on_termination", lambda: None)
    set_caller("command")
    caplog.set_level(logging.INFO, "ouzel")

    def run(lines, *flags, name="in.jsonl", model=thin_gguf, output="out.jsonl"):
        source, target, error = tmp_path / name, tmp_path / output, ""
        if lines is not None:
            write_lines(source, lines)
        caplog.clear()
        try:
            arguments = map(str, [model, source, "-o", target, *flags])
            batch_command.batch.main([*arguments], standalone_mode=False)
        except OuzelError as failure:
            error = str(failure)
        said = "\n".join([*caplog.messages, capsys.readouterr().err, error])
        return Ending(bool(error), said, read_results(target) if target.exists() else [])

    return run
