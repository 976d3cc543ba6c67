"""The prompt cache in memory. Whatever it holds, the logits are those of a cold run."""

import pytest

import ouzel
from ouzel.llm.request import Request
from tests import chats, tiny
from tests.chats import OPENING_TOKENS


@pytest.fixture
def cached(path, ask):
    """How many tokens of the last chat were cached, and how long each prompt was."""

    def run(*conversations, **loading):
        with ouzel.load(path, **loading) as model:
            results = [ask(model, messages) for messages in conversations]
        with ouzel.load(path) as cold:
            assert ask(cold, conversations[-1])[1] == results[-1][1]
        stats = [answer.stats for answer, _ in results]
        return stats[-1].cached_tokens, [each.prompt_tokens for each in stats]

    return run


@pytest.mark.parametrize("tokens", [4000, pytest.param(32_000, marks=pytest.mark.slow)])
def test_turn_two_processes_only_what_follows_turn_one_after_a_side_request(cached, tokens):
    first = chats.opening(tokens)
    count, lengths = cached(first, [chats.turn("user", 300, seed=9)], chats.continued(first))
    assert count >= lengths[0] - OPENING_TOKENS > tokens


def test_several_conversations_take_turns(cached):
    firsts = [chats.opening(400, seed) for seed in range(5)]
    seconds = [chats.continued(first) for first in firsts]
    count, lengths = cached(*firsts, *seconds, chats.continued(seconds[0], seed=5))
    assert count >= lengths[5] - OPENING_TOKENS


def test_an_edited_last_message_resumes_where_the_one_before_it_ends(cached):
    history = chats.continued(chats.opening(600))
    count, lengths = cached(history, [*history[:-1], chats.turn("user", 60, seed=8)])
    assert count >= lengths[0] - OPENING_TOKENS - len("<user>") - 60 - 1


def test_a_new_chat_resumes_where_the_system_prompt_ends_and_leaves_the_old_one_whole(cached):
    first = chats.opening(1200)
    second = chats.continued(first)
    other = [first[0], chats.turn("user", 80, seed=3)]
    assert cached(first, second, other)[0] >= 300
    count, lengths = cached(first, second, other, chats.continued(second, seed=5))
    assert count >= lengths[1] - OPENING_TOKENS


def test_a_third_question_about_a_document_resumes_where_the_first_two_parted(cached):
    questions = [chats.prose(700) + chats.prose(100, seed).upper() for seed in (1, 2, 3)]
    assert cached(*([{"role": "user", "content": text}] for text in questions))[0] >= 700


def test_raw_questions_about_a_document_all_resume_at_its_last_page(path):
    with ouzel.load(path) as model:
        prompts = [chats.prose(330) + question for question in ("A" * 20, "B" * 70, "C" * 20)]
        counts = [model.generate(text, max_tokens=1).stats.cached_tokens for text in prompts]
    assert counts == [0, 320, 320]


def test_short_side_requests_go_before_a_long_conversation_does(cached, path, smallest_budget):
    first = chats.opening(3000)
    sides = [[chats.turn("user", 200, seed)] for seed in range(12)]
    memory = smallest_budget(path, context=4500)
    count, lengths = cached(first, *sides, chats.continued(first), memory=memory)
    assert count >= lengths[0] - OPENING_TOKENS


def test_a_request_that_needs_all_the_room_gets_it(cached, path, smallest_budget):
    memory = smallest_budget(path, context=4000)
    cached(chats.opening(3000), chats.opening(3900, seed=1), memory=memory, context=4000)


def test_the_turns_of_a_chat_keep_one_conversation_between_them(path, ask):
    messages = chats.opening(200)
    with ouzel.load(path) as model:
        for seed in range(6):
            ask(model, messages := chats.continued(messages, seed))
        model.logits([1])  # the engine lets go of a request at its next turn
        assert len(model.engine.core.scheduler.cache) == 1


def test_requests_that_arrive_together_process_their_shared_start_once(path):
    start = tiny.random_tokens(900)
    prompts = [start + tiny.random_tokens(100, seed) for seed in (1, 2, 3)]
    with ouzel.load(path) as model:
        options = {"max_tokens": 5, "temperature": 0, "ignore_eos": True}
        requests = [Request(prompt=ids, options=options) for ids in prompts]
        sequences = [model.submit(model.prepare(one)) for one in requests]
        while not all(sequence.is_over for sequence in sequences):
            model.step()
    assert [sequence.cached_tokens for sequence in sequences] == [0, 896, 896]  # whole pages
    with ouzel.load(path) as cold:
        expected = cold.generate(prompts[2], max_tokens=5, temperature=0, ignore_eos=True)
    assert sequences[2].tokens[1000:] == expected.tokens
