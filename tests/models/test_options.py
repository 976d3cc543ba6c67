"""A config's option is honoured, or refused by name. It is never ignored."""

import functools

import numpy as np
import pytest

import ouzel
from tests.driving import assert_close
from tests.families import FAMILIES, TOKENS, folders
from tests.families.checks import FLOAT32_ERROR, drive
from tests.families.family import text_config_of
from tests.families.oracles import expected_logits

pytestmark = pytest.mark.slow


def each_option(kind):
    cases = [(n, changes) for n in FAMILIES for changes in getattr(FAMILIES[n].options, kind)]
    ids = [f"{family}-{next(iter(changes))}" for family, changes in cases]
    return pytest.mark.parametrize(("family", "changes"), cases, ids=ids)


def keys_of(changes):
    for key, value in changes.items():
        yield key
        if isinstance(value, dict):
            yield from keys_of(value)


def logits_unless_refused(folder, changes):
    refusal = None
    try:
        return drive(folder).logits(TOKENS)
    except ouzel.ModelError as error:
        refusal = str(error).replace(str(folder), "")
    assert any(key in refusal for key in keys_of(changes)), refusal
    return None


@pytest.fixture(scope="module")
def unchanged(request, tmp_path_factory):
    @functools.cache
    def logits(family):
        folder = folders.write_published(tmp_path_factory.mktemp("unchanged"), FAMILIES[family])
        return expected_logits(request, FAMILIES[family], folder)

    return logits


def assert_differ(actual, expected):
    assert np.abs(actual - expected).max() > 3 * FLOAT32_ERROR * np.ptp(expected)


@each_option("honoured")
def test_an_option_gives_transformers_logits(request, tmp_path, unchanged, family, changes):
    folder = folders.write_published(tmp_path, FAMILIES[family], **changes)
    expected = expected_logits(request, FAMILIES[family], folder)
    assert_differ(expected, unchanged(family))
    assert_close(drive(folder).logits(TOKENS), expected, FLOAT32_ERROR)


@each_option("refused")
def test_an_option_is_refused_by_name(request, tmp_path, unchanged, family, changes):
    folder = folders.write_published(tmp_path, FAMILIES[family], **changes)
    assert_differ(expected_logits(request, FAMILIES[family], folder), unchanged(family))
    assert logits_unless_refused(folder, changes) is None


@each_option("unknown_to_transformers")
def test_an_option_that_transformers_ignores_is_not_ignored(tmp_path, unchanged, family, changes):
    folder = folders.write_published(tmp_path, FAMILIES[family])
    text_config_of(config := folders.read_config(folder)).update(changes)
    folders.write_config(folder, config)
    if (logits := logits_unless_refused(folder, changes)) is not None:
        assert_differ(logits, unchanged(family))
