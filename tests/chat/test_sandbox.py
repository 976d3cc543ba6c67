import random
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import jinja2
import pytest

from ouzel.cancellation import cancellable
from ouzel.chat import sandbox
from ouzel.errors import ModelError, RequestError
from tests.chat.calling import slow_but

HELLO = [{"role": "user", "content": "hello"}]
BIG = "{% set s = 'x' * 10**6 %}"


def looped(body, before=""):
    return before + "{% for i in range(99999) %}" + body + "{% endfor %}"


def grown(start, step):
    return looped("{% set n.x = " + step + " %}", "{% set n = namespace(x=" + start + ") %}")


SLOW = [
    looped(looped("")),
    looped("{% for j in r if false %}{% endfor %}", "{% set r = range(99999) %}"),
    "{% macro f(n) %}{% set a = n and f(n - 1) ~ f(n - 1) %}{% endmacro %}{{ f(99) }}",
    "{% set r = range(50000) | list %}{{ r | reject('in', r) | list }}",
    "{{ (['a ' * 20000] * 3000) | map('wordcount') | sum }}",
    "{{ (['x'] * 9999) | sort(attribute='0' + '.0' * 99999) }}",
]
HOSTILE = [
    "{{ messages.__class__.__mro__ }}",
    "{{ '{0.__class__.__mro__}'.format(messages) }}",
    "{{ messages.append(1) }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
    "x" * 100_000,
    pytest.param("{{a}}" * 5000, marks=pytest.mark.slow),
    "{{ 'x' * 10**10 }}",
    "{{ 10**10 * [0] }}",
    "{{ 9**(9**9) }}",
    "{{ 9**9**9**9**9 }}",
    "{% autoescape 'x' | center(10000000000) %}{% endautoescape %}",
    "{{ 'x' | center(10000000000) }}",
    "{{ 'x' | center(width=10000000000) }}",
    "{{ ['x'] | map('center', 10**10) | list }}",
    "{{ range(9999) | map('center', 10**6) | list }}",
    "{{ 'a\nb' | indent(10000000000) }}",
    "{{ 'x'.ljust(10**10) }}",
    "{{ ('x' | attr('zfill'))(10**10) }}",
    "{{ '\t'.expandtabs(10**9) }}",
    "{{ (1).to_bytes(10**10, 'big') }}",
    "{{ '%9999999999d' % 1 }}",
    "{{ '%*d' | format(10**10, 1) }}",
    "{{ '{:9999999999}'.format(1) }}",
    "{{ '{:{}{}}'.format(1, 99999, 9999) }}",
    "{{ ('{:{}{}}' + '{').format(1, 99999, 9999) }}",
    "{{ [[1]] | tojson(indent=10**10) }}",
    "{{ [1] | batch(10**10, 0) | list }}",
    BIG + "{{ s }}",
    BIG + "{{ s.replace('x', s) }}",
    BIG + "{{ s | replace('', s) }}",
    BIG + "{{ s.join(s) }}",
    BIG + "{{ range(9999) | map('string') | join(s) }}",
    BIG + "{{ (s + 'y').strip(s | upper + 'x') }}",
    BIG + "{{ ('{0}' * 9999).format(s) }}",
    BIG + "{{ [s] * 9999 }}",
    BIG + "{{ range(9999) | list | tojson(separators=(s, s)) }}",
    BIG + "{{ strftime_now(s) }}",
    BIG + "{{ " + " ~ ".join(["s"] * 80) + " }}",
    BIG + "".join(f"{{% set v{i} = s[{i}:] %}}" for i in range(200)),
    BIG + "{% set x %}" + looped("{{ s }}") + "{% endset %}",
    BIG + "".join(f"{{% set a{i}, b = (s ~ ',').split(',') %}}" for i in range(200)),
    BIG + "{% macro f() %}{{ varargs }}{% endmacro %}{{ f(" + "s," * 200 + ") }}",
    BIG + "{{ [(s | safe).upper] * 200 }}",
    "{{ range(200) | map('center', 10**6) | unique | reject | list }}",
    looped(looped("x" * 20)),
    grown("'x'", "n.x + n.x"),
    grown("'x'", "n.x ~ n.x"),
    grown("[0]", "[n.x, n.x]"),
    grown("3", "n.x * n.x"),
    grown("'\"'", "n.x | tojson"),
    BIG + grown("none", "namespace(rest=n.x, copy=s ~ i)"),
    *("{{ '%99999999d' is " + test + " }}" for test in ("odd", "even", "divisibleby(1)")),
    "{{ 1 | round(10**9, 'ceil') }}",
    "{{ 'f'.ljust(10**6, 'f') | int(base=16) // 3 }}",
    "{{ ('水' * 10**6) | list | length }}",
    "{{ ([[0] * 99] * 2999) | sum(start=[]) | length }}",
    "{{ (')' * 10**6 + 'a)') | urlize }}",
    "{{ ('水' * 10**6).encode('ascii', 'namereplace') }}",
    "{{ raise_exception(['x' * 10**6] * 99) }}",
    "{% set n = namespace(a=messages[0]) %}{{ n.a.pop('role') }}",
    BIG + "{{ s | wordwrap(1) }}",
    BIG + "{{ s.translate({120: s}) }}",
    BIG + "{{ s.encode().replace('x'.encode(), s.encode()) }}",
    BIG + "{{ s | trim(s | upper + 'x') }}",
    BIG + "{{ (s | safe).rfind('xy' + s[:500000]) }}",
    BIG + "{{ ([none] * 99999) | map('default', s, true) | sort(case_sensitive=true) }}",
    BIG + grown("none", "cycler(n.x, s ~ i)"),
    pytest.param(grown("none", "cycler(n.x, *range(9999))"), marks=pytest.mark.slow),
    BIG + grown("s", "namespace(a=n.x, b=n.x) if i < 99 else n.x | string"),
]


@pytest.mark.parametrize("source", HOSTILE, ids=lambda source: source[-60:])
def test_a_hostile_template_is_stopped_in_little_memory(tiny, source):
    template = tiny.template(source)
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=r"^[^\n]*generate\(\)[^\n]*$"):
            template.render(HELLO)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 32 << 20  # the limit, and the last value made, which is counted afterwards


@pytest.mark.parametrize("source", slow_but(SLOW[0], among=SLOW), ids=lambda source: source[-60:])
def test_a_slow_template_is_stopped_on_any_thread(tiny, source):
    template, start = tiny.template(source), time.process_time()
    with ThreadPoolExecutor(1) as pool, pytest.raises(ModelError, match="takes too long"):
        pool.submit(template.render, HELLO).result()
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    "step",
    [
        "{% set n.x = (n.x, n.x) %}",
        "{% set n.x = {1: n.x, 2: n.x}.items() %}",
        "{% set n.x = {}.fromkeys('ab', n.x) %}",
        "{{ keep(n.x, n.x) }}",
        "{% set n.x = [n.x] %}{% set _ = n.x.append(n.x[0]) %}",
    ],
)
def test_a_value_that_would_take_ages_to_compare_cannot_be_made(tiny, step):
    template = tiny.template(
        "{% set n = namespace(x='x' * 10**6) %}{% macro keep() %}{% set n.x = varargs %}"
        "{% endmacro %}{% for i in range(60) %}" + step + "{% endfor %}"
    )
    with pytest.raises(ModelError, match="too large a value"):
        template.render(HELLO)


@pytest.mark.parametrize(
    "use", ["{}.fromkeys(R)", "R - {}.keys()", "dict(R | batch(2) | list)", "R | unique | list"]
)
def test_numbers_with_equal_hashes_are_refused_before_a_table_is_built_of_them(tiny, use):
    source = use.replace("R", "range(0, 9000 * (2**61 - 1), 2**61 - 1)")
    with pytest.raises(ModelError, match="too large a value"):
        tiny.template("{{ (" + source + ") | length }}").render(HELLO)


def test_a_schema_may_have_the_bounds_of_64_bits(tiny):
    template = tiny.template("{% for t in tools %}{{ t | dictsort | length }}{% endfor %}")
    tools = [{"minimum": -(2**63), "maximum": 2**63 - 1} for _ in range(3000)]
    assert template.render(HELLO, tools) == "2" * 3000


@pytest.mark.parametrize("way", ["dict.update", "dict['a'].update"])
def test_a_template_cannot_change_a_message_through_its_class(tiny, way):
    with pytest.raises(RequestError, match="has no attribute"):
        tiny.template("{{ " + way + "(messages[0], role='system') }}").render(HELLO)


def test_the_limit_on_memory_binds_no_other_thread_and_ends_with_the_run(tiny):
    template = tiny.template("{% for i in range(3) %}{% endfor %}{{ 'x' * 10**8 }}")
    made = []

    def allocate_elsewhere():
        other = threading.Thread(target=lambda: made.append(len(bytes(10**8))))
        other.start()
        other.join()

    with cancellable(allocate_elsewhere), pytest.raises(ModelError, match="too much memory"):
        template.render(HELLO)
    assert len(made) >= 3
    assert set(made) == {len(bytes(10**8))}


def test_threads_have_limits_of_their_own(tiny):
    template = tiny.template(
        "{% set s = 'x' * size %}{% for i in range(9999) %}{% endfor %}{{ s | length }}"
    )

    def render(size):
        try:
            return int(template.render(HELLO, size=size))
        except ModelError:
            return None

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(render, [7 << 20, 10 << 20] * 8)) == [7 << 20, None] * 8


def test_a_template_cannot_ask_for_filler_text(tiny):
    with pytest.raises(RequestError, match="'lipsum' is undefined"):
        tiny.template("{{ lipsum(10**9) }}").render(HELLO)


def test_a_long_conversation_built_by_adding_is_within_the_limits(tiny):
    template = tiny.template(
        "{% set n = namespace(text='') %}{% for m in messages %}"
        "{% set n.text = n.text + m.content.strip() + '🦦' %}{% endfor %}{{ n.text }}"
    )
    messages = [{"role": "user", "content": f"{index:1000}x"[::-1] + "x"} for index in range(1000)]
    assert template.render(messages) == "".join(m["content"] + "🦦" for m in messages)


def test_long_text_may_be_split_searched_and_written_as_json(tiny):
    template = tiny.template(
        "{% set text = messages[0].content %}{{ text.split() | length }} {{ text | wordcount }} "
        "{{ text.rstrip('\\n ').rsplit('</think>') | length }} {{ controls | tojson }}🦦"
    )
    messages = [{"role": "user", "content": "an otter " * 100_000}]
    text = template.render(messages, controls="\0" * 10**6)
    assert text == '200000 200000 1 "' + r"\u0000" * 10**6 + '"🦦'


VALUES = {
    "text": " An <b>otter</b>,\tat www.otter.org\nswims %s {} ",
    "form": "{a}",
    "number": -12.75,
    "numbers": [3, 1, 2, 3],
    "rows": [{"a": 2, "b": "x"}, {"a": 1, "b": "é"}, {"a": 2}],
    "table": {"b": "<", "a": 1},
}
OPTIONS = [
    "", "2", "60", "'a'", "'t'", "'odd'", "'upper'", "'t', 'T'", "2, 'x'", "attribute='a'",
    "'a', 'eq', 2", "numbers", "['a', 'b']", "table", "{116: 'T'}",
]  # fmt: skip


def uses_of(kind):
    """For each filter, test or method, expressions that apply it to `value` with each option."""
    if kind == "filters":
        forms = {name: f"value | {name}({{}})" for name in jinja2.defaults.DEFAULT_FILTERS}
    elif kind == "tests":
        names = filter(str.isalpha, jinja2.defaults.DEFAULT_TESTS)
        forms = {name: f"value is {name}({{}})" for name in names}
    else:
        names = {name for name in dir(str) + dir(list) + dir(dict) if name[0] != "_"}
        changing = "append clear extend insert pop popitem remove reverse setdefault sort update"
        forms = {name: f"value.{name}({{}})" for name in sorted(names - {*changing.split()})}
    return {name: [form.format(options) for options in OPTIONS] for name, form in forms.items()}


@pytest.mark.parametrize("kind", ["filters", "tests", "methods"])
def test_all_that_transformers_allows_gives_its_result(kind):
    from transformers.utils.chat_template_utils import _compile_jinja_template

    for name, uses in uses_of(kind).items():
        source = "".join(
            f"{{% if use == {index} %}}{{% set r = {use} %}}{{% endif %}}"
            for index, use in enumerate(uses)
        )
        source += "{{ r | list if r is iterable and r is not sequence else r }}"
        theirs, ours = _compile_jinja_template(source), sandbox.compile_template(source)
        compared = 0
        for use in range(len(uses)):
            for value in VALUES.values():
                variables = VALUES | {"use": use, "value": copy(value)}  # `indent` changes a list
                try:
                    random.seed(0)
                    expected = theirs.render(variables)
                except Exception:  # these options do not suit it
                    continue
                random.seed(0)
                assert sandbox.render(ours, variables) == expected, (uses[use], value)
                compared += 1
        assert compared, name
