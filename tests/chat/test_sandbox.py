import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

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
]


@pytest.mark.parametrize("source", HOSTILE, ids=lambda source: source[-60:])
def test_a_hostile_template_is_stopped_in_little_memory(tiny, source):
    template = tiny.template(source)
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=r"^[^\n]*--raw[^\n]*$"):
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


@pytest.mark.parametrize("test", ["odd", "even", "divisibleby(1)"])
def test_a_test_of_numbers_does_not_format_a_string(tiny, test):
    assert tiny.template("{{ 3 is " + test + " }}").render(HELLO) == str(test != "even")
    with pytest.raises(RequestError, match="unsupported operand"):
        tiny.template("{{ '%99999999d' is " + test + " }}").render(HELLO)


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
