import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.errors import RequestError
from ouzel.sizes import format_size, parse_size


@pytest.mark.parametrize(
    ("size", "nbytes"),
    [
        ("2G", 2 << 30),
        ("2gb", 2 * 10**9),
        ("2 GiB", 2 << 30),
        ("2Gi", 2 << 30),
        ("1.5GiB", 3 << 29),
        (2e9, 2_000_000_000),
        ("4.1GB", 4_100_000_000),
        (".5g", 1 << 29),
        (" 512M\n", 512 << 20),
        ("3kB", 3000),
        ("1T", 1 << 40),
        ("123", 123),
        ("123 B", 123),
        (123, 123),
    ],
)
def test_sizes_parse_as_people_write_them(size, nbytes):
    assert parse_size(size) == nbytes


@pytest.mark.parametrize(
    "size",
    [
        *("", "G", "two", "2X", "2iB", "2 G B", "1,5G", "1e9", "nan", "inf", "2\nG\nB", "２G"),
        *("0", "0G", "0.1", "-1G", "9999999T", 0, -1, True, None, 1.5, float("nan")),
        pytest.param("9" * 5000, id="long text"),
        pytest.param(10**5000, id="huge number"),
    ],
)
def test_anything_else_is_refused_in_one_short_line(size):
    with pytest.raises(RequestError, match=r"\A.{,100}like 2GiB.*\Z"):
        parse_size(size)


@pytest.mark.parametrize(
    ("nbytes", "text"),
    [
        (0, "0 B"),
        (1023, "1023 B"),
        (740 << 20, "740 MiB"),
        ((1 << 30) - 1, "1 GiB"),
        (3 << 29, "1.5 GiB"),
        (2_669_283_096, "2.49 GiB"),
        (17 * 10**9, "15.8 GiB"),
    ],
)
def test_sizes_are_written_for_people(nbytes, text):
    assert format_size(nbytes) == text


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 1 << 49))
def test_a_written_size_parses_back(nbytes):
    # Three significant digits are written.
    assert parse_size(format_size(nbytes)) == pytest.approx(nbytes, rel=0.0051)
