import pytest

from tests import tiny


@pytest.fixture(scope="session")
def thin_gguf(tmp_path_factory):
    return tiny.write_gguf(tmp_path_factory.mktemp("thin") / "thin.gguf", ["Q8_0"], layers=1)
