import logging
import signal
import sys

import pytest

from ouzel.cli import main
from tests import tiny
from tests.released.models import write_fixed_folder


@pytest.fixture(scope="session")
def thin_gguf(tmp_path_factory):
    return tiny.write_gguf(tmp_path_factory.mktemp("thin") / "thin.gguf", ["Q8_0"], layers=1)


@pytest.fixture(scope="session")
def fixed_folder(tmp_path_factory):
    return write_fixed_folder(tmp_path_factory.mktemp("fixed"))


@pytest.fixture
def printed_by(monkeypatch, capsys):
    """The output of a command that must succeed. It runs in this process, which is quicker."""
    monkeypatch.setattr(signal, "signal", lambda *_: signal.SIG_DFL)
    monkeypatch.setattr(logging.Logger, "addHandler", lambda *_: None)
    monkeypatch.setattr(logging.Logger, "setLevel", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ouzel", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        output, errors = capsys.readouterr()
        assert not ending.value.code, errors
        return output

    return run
