"""One client guesses at another's prompt, and watches how much of its own is reused."""

import pytest

import ouzel
from tests import chats, tiny

START = chats.prose(330) + " my PIN is "
REST = ". " + chats.prose(12, seed=1)
GUESSES = ["0000", "4000", "4820"]  # at 4821, and each better than the last


@pytest.fixture(params=["chat", "raw"])
def form(request):
    return lambda text: [{"role": "user", "content": text}] if request.param == "chat" else text


def reuse(model, prompt):
    *_, last = model.stream(prompt, max_tokens=1)
    return last.stats.cached_tokens


def test_a_better_guess_reuses_no_more_even_where_an_earlier_one_parted(path, form, after):
    def reuses(guess):
        tries = [form(START + guess + rest) for rest in ("?" * 60, "!" * 60, REST)]
        secret = form(START + "4821" + REST)
        return after(path, lambda m: reuse(m, secret), lambda m: [reuse(m, t) for t in tries])

    first, *others = map(reuses, GUESSES)
    assert others == [first, first]
    assert first[-1] == 320


def test_a_better_guess_reuses_no_more_of_a_running_request(mixed_gguf, form):
    def reuses(guess):
        with ouzel.load(mixed_gguf) as model:
            next(stream := model.stream(form(START + "4821" + REST), ignore_eos=True))
            count = reuse(model, form(START + guess + REST))
            stream.close()
            return count

    assert set(map(reuses, GUESSES)) == {320}


def test_a_raw_prompt_is_confirmed_only_by_whole_pages_or_as_a_whole(mixed_gguf, after):
    secret = tiny.random_tokens(90)

    def reuses(length):
        guess = secret[:length] + [257] * (90 - length)
        return after(mixed_gguf, lambda m: reuse(m, secret), lambda m: reuse(m, guess))

    assert list(map(reuses, [31, 32, 63, 74, 89, 90])) == [0, 32, 32, 64, 64, 89]


def test_a_request_replaces_a_planted_right_guess_no_sooner_than_a_wrong_one(mixed_gguf):
    def reuses(digit):
        with ouzel.load(mixed_gguf) as model:
            planted = "My PIN is " * 4 + digit + "?" * 16
            return [reuse(model, text) for text in (planted, "My PIN is " * 4 + "4821", planted)]

    assert reuses("4") == reuses("5")
