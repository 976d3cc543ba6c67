import pytest

from tests.chat.calling import Families


@pytest.fixture(scope="session")
def families(tmp_path_factory):
    return Families(tmp_path_factory)
