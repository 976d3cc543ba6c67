"""Checkpoints inside long prompts, from which a prompt that has changed resumes."""

import random
from itertools import pairwise

import pytest

import ouzel
from ouzel.memory import PageKind, Plan
from tests import chats, tiny

FORGETFUL = pytest.mark.parametrize("path", ["gemma4-moe", "qwen3_5-moe"], indirect=True)
SYSTEM_OPENING_TOKENS = 8  # in the tiny template


def changed_at(tokens, position):
    return [*tokens[:position], 257, *tokens[position + 1 :]]


def cached(model, tokens):
    return model.generate(tokens, max_tokens=1).stats.cached_tokens


def checkpoint_bytes(model):
    """What the ledger holds of sliding windows and recurrent state, once no request runs."""
    model.logits([1])  # the engine lets go of a request at its next turn
    ledger = model.engine.core.scheduler.ledger
    sizes = ledger.plan.needs.inventory.page_bytes
    return sum(ledger.pages[kind] * sizes[kind] for kind in (PageKind.WINDOW, PageKind.RECURRENT))


@pytest.fixture
def allow(monkeypatch):
    """Sets the bytes that they may take. A tiny model's are far below a tenth of any budget."""
    return lambda nbytes: monkeypatch.setattr(Plan, "periodic_bytes", nbytes)


def test_a_new_last_word_of_a_system_prompt_costs_under_512_tokens(path, ask, after):
    text, question = chats.prose(1650), chats.turn("user", 700)
    first, second = ([{"role": "system", "content": text + day}, question] for day in "12")
    answer, logits = after(path, lambda model: ask(model, first), lambda model: ask(model, second))
    assert 0 <= SYSTEM_OPENING_TOKENS + len(text) - answer.stats.cached_tokens < 512
    with ouzel.load(path) as cold:
        assert logits == ask(cold, second)[1]


@FORGETFUL
def test_later_turns_keep_those_of_the_first(path, ask):
    messages = [chats.turn("system", 1200), chats.turn("user", 100)]
    with ouzel.load(path) as model:
        for seed in range(4):
            ask(model, messages := chats.continued(messages, seed))
        messages[0] = {"role": "system", "content": messages[0]["content"][:1100]}
        assert ask(model, messages)[0].stats.cached_tokens == 1024


@FORGETFUL
def test_they_are_spaced_wider_when_their_share_is_short(path, allow):
    tokens = tiny.random_tokens(4200)

    def held_bytes():
        with ouzel.load(path) as model:
            cached(model, tokens)
            kept = model.engine.core.scheduler.cache._running
            return sorted(p for kv in kept for p in kv.periodic), checkpoint_bytes(model)

    ample, all_bytes = held_bytes()
    allow(0)
    _, other_bytes = held_bytes()
    allow(share := (all_bytes - other_bytes) // 2)
    fewer, nbytes = held_bytes()
    assert ample == list(range(512, 4200, 512))
    assert 0 < nbytes - other_bytes <= share
    assert max(after - before for before, after in pairwise([0, *fewer, 4200])) <= 1536


@pytest.mark.slow
@FORGETFUL
def test_their_share_holds_for_all_conversations_and_changes_no_token(path, allow):
    chance, prompts = random.Random(0), [tiny.random_tokens(1700, seed) for seed in range(2)]
    for _ in range(5):
        prompts.append(changed_at(chance.choice(prompts), chance.randrange(1700)))

    def run():
        with ouzel.load(path) as model:
            options = {"max_tokens": 3, "temperature": 2, "seed": 1, "logprobs": 1}
            return [
                (model.generate(tokens, **options).logprobs, checkpoint_bytes(model))
                for tokens in prompts
            ]

    allow(0)
    without = run()
    allow(share := 2 * without[0][1])
    steps = list(zip(run(), without, strict=True))
    assert all(ours[0] == theirs[0] for ours, theirs in steps)
    assert share // 2 < max(ours[1] - theirs[1] for ours, theirs in steps) <= share


@pytest.mark.slow
@FORGETFUL
def test_they_never_shorten_the_context(path, smallest_budget):
    tokens = tiny.random_tokens(2990)
    with ouzel.load(path, memory=smallest_budget(path, context=3000), context=3000) as model:
        assert model.engine.core.scheduler.ledger.plan.periodic_bytes == model.budget_bytes // 10
        answer = model.generate(tokens, temperature=0, ignore_eos=True)
    assert len(answer.tokens) == 10
