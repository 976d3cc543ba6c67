"""Images in conversations: their shapes, their faults, the prefix cache and the budget."""

import base64
import json
import shutil
import subprocess
import sys

import pytest

import ouzel
from ouzel.chat.messages import checked_messages
from ouzel.engine.chunked_prefill import StepTiming
from ouzel.llm.images import MOST_IMAGES
from ouzel.llm.request import Request
from tests.driving import assert_same_bits
from tests.engine.speculation.test_assistant import write_assistant
from tests.families import case
from tests.families.shards import read_shards, write_shards
from tests.images import seeing
from tests.images.pictures import asking, noise, recorded_logits, saved

PICTURE = noise(50, 40)
FILE = saved(PICTURE)
TEXT = base64.b64encode(FILE).decode()
URL = f"data:image/png;base64,{TEXT}"
CUT = FILE[: len(FILE) // 2]  # whose header is sound
ANSWER = {"role": "assistant", "content": "It is noise."}
GREEDY = {"max_tokens": 3, "temperature": 0, "logprobs": 2}
NAMES = [case(name, name, is_quick=name == "gemma4") for name in seeing.MODELS]


@pytest.fixture
def load(folder_of):
    return lambda name="gemma4", **options: ouzel.load(
        folder_of(name), **{"image_tokens": seeing.MODELS[name].image_tokens} | options
    )


@pytest.fixture
def model(load):
    with load() as loaded:
        yield loaded


def prompt_of(model, *messages):
    return model.tokenizer.decode(model.prepare(Request(messages=messages)).tokens)


def user(*parts):
    return {"role": "user", "content": [*parts, {"type": "text", "text": "What is it?"}]}


def test_every_shape_of_part_gives_the_same_answer(model, tmp_path):
    (path := tmp_path / "a picture.png").write_bytes(FILE)
    parts = [
        *({"type": "image", "image": source} for source in (PICTURE, FILE, path, str(path), URL)),
        PICTURE,
        path,
        {"type": "image", "path": str(path)},
        {"type": "image", "base64": TEXT},
        {"type": "image_url", "image_url": {"url": URL, "detail": "high"}},
        {"type": "input_image", "image_url": URL},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": TEXT}},
        {"type": "image", "data": TEXT, "mimeType": "image/png"},
        {"type": "file", "file": {"file_data": URL}},
    ]
    messages = [*map(user, parts), {"role": "user", "content": "What is it?", "images": [TEXT]}]
    first, *others = (model.chat([message], **GREEDY).logprobs for message in messages)
    assert others == [first] * len(others)
    assert model.chat([user(noise(50, 40, 1))], **GREEDY).logprobs != first


def test_only_python_may_name_a_file(model, tmp_path):
    (path := tmp_path / "private.png").write_bytes(FILE)
    for name in (str(path), path.as_uri()):
        for key in ("image", "path", "url", "image_url", "source"):
            messages = checked_messages([user({"type": "image", key: name})], keeps_images=True)
            with pytest.raises(ouzel.RequestError, match="never fetches or opens"):
                model.prepare(Request(messages=messages))
    with pytest.raises(ouzel.RequestError, match="never fetches or opens"):
        model.chat([user({"type": "image_url", "image_url": {"url": str(path)}})])


@pytest.mark.parametrize(
    ("source", "cause"),
    [(CUT, "is damaged"), (b"%PDF", "is damaged, or is not JPEG"), (None, "has no data")],
    ids=["cut", "other", "none"],
)
def test_a_bad_image_is_refused_in_the_question_and_elsewhere_noted(model, source, cause):
    bad = asking("Before", source, "After")
    with pytest.raises(ouzel.RequestError, match=rf"image in messages\[0\].content\[1\] {cause}"):
        model.chat([bad])
    for messages in ([bad, ANSWER, user(PICTURE)], [user(PICTURE), ANSWER, bad | {"role": "tool"}]):
        prompt = prompt_of(model, *messages)
        assert f"Before\n[image omitted: it {cause}" in prompt
        assert prompt.count("<|image>") == 1
        assert model.chat(messages, max_tokens=1).finish_reason


def test_a_tools_image_is_seen(model):
    def answer(picture):
        return model.chat([user(), ANSWER, asking("Done.", picture, role="tool")], **GREEDY)

    assert answer(PICTURE).logprobs != answer(noise(50, 40, 1)).logprobs


def test_text_that_spells_a_placeholder_stays_text(model):
    tokens = model.prepare(Request(messages=[asking("<|image|>", PICTURE, "<|image|>")])).tokens
    plain = model.prepare(Request(messages=[asking(PICTURE)])).tokens
    assert len(tokens) == len(plain) + 2 * len("<|image|>")


def test_limits_of_count_and_context_are_checked_before_decoding(model, work):
    with pytest.raises(ouzel.RequestError, match=f"over the limit of {MOST_IMAGES}"):
        model.chat([asking(*[FILE] * (MOST_IMAGES + 1))])
    with pytest.raises(ouzel.ContextError, match="at least"):
        model.chat([asking(*[FILE] * 40)])
    assert not work


@pytest.mark.parametrize("name", NAMES)
def test_no_shape_of_image_passes_the_limit_of_tokens(load, name):
    with load(name, image_tokens=30) as model:
        for size in [(1, 1), (3000, 1), (1, 3000), (200, 7), (61, 60)]:
            prepared = model.prepare(Request(messages=[asking(noise(*size))]))
            assert 0 < sum(v.rows * v.columns for v in prepared.images[0].views) <= 30
            assert model.chat([asking(noise(*size))], max_tokens=1).finish_reason


@pytest.mark.parametrize("name", NAMES)
def test_an_image_in_the_history_costs_no_work_even_after_a_restart(load, name, work, tmp_path):
    turns = [asking(FILE, "What is it? " * 5), ANSWER, user()]
    with load(name) as model:
        expected = model.chat(turns, **GREEDY)
    work.clear()
    with load(name, prompt_cache=tmp_path) as model:
        model.chat(turns[:1], **GREEDY)
        assert work == {"check": 1, "views": 1, "encode": 1}
        work.clear()
        assert model.chat(turns, **GREEDY).logprobs == expected.logprobs
    with load(name, prompt_cache=tmp_path) as model:
        assert model.chat(turns, **GREEDY).logprobs == expected.logprobs
    assert not work


@pytest.mark.parametrize("name", NAMES)
def test_two_images_never_share_state(load, name, tmp_path):
    other = PICTURE.copy()
    other.paste("black", (40, 30, 50, 40))  # the last corner
    before = "A long start, which fills more than a page. "

    def answer(model, picture):
        return model.chat([asking(before, picture, "What is it? " * 5)], **GREEDY)

    with load(name) as model:
        expected = answer(model, other)
        start = model.prepare(Request(messages=[asking(before, other)])).images[0].views[0].position
    with load(name, prompt_cache=tmp_path / "a") as model:
        assert answer(model, PICTURE).logprobs != expected.logprobs
        shutil.copytree(tmp_path / "a", tmp_path / "b")
        from_memory = answer(model, other)
    with load(name, prompt_cache=tmp_path / "b") as model:
        from_disk = answer(model, other)
    for found in (from_memory, from_disk):
        assert (found.logprobs, found.stats.cached_tokens <= start) == (expected.logprobs, True)


def test_another_size_of_the_same_image_shares_no_state(load, tmp_path):
    with load("qwen3_5", image_tokens=70) as model:
        expected = model.chat([asking(noise(200, 200))], **GREEDY).logprobs
    for image_tokens in (100, 70):
        with load("qwen3_5", image_tokens=image_tokens, prompt_cache=tmp_path) as model:
            answer = model.chat([asking(noise(200, 200))], **GREEDY)
    assert (answer.logprobs, answer.stats.cached_tokens) == (expected, 0)


def test_a_prompt_resumes_inside_a_bidirectional_image(load):
    """Without a checkpoint, a window that has forgotten nothing resumes at any page."""
    first, second = (asking("Please look at this: ", PICTURE, text) for text in ("A", "B"))
    with load(image_tokens=12) as model, recorded_logits() as rows:
        model.chat([second], max_tokens=1)
    with load(image_tokens=12) as model, recorded_logits() as resumed:
        (view,) = model.prepare(Request(messages=[first])).images[0].views
        model.chat([first], max_tokens=1)
        assert view.position < model.chat([second], max_tokens=1).stats.cached_tokens < view.end
    assert_same_bits(resumed[-1], rows[0])


@pytest.mark.parametrize("name", NAMES)
def test_a_batch_gives_each_request_its_own_answer(load, name, folder_of, smallest_budget):
    requests = [[asking("Sort: ", noise(30 + 9 * i, 50, i), noise(9, 9))] for i in range(5)]
    requests += [[asking(CUT)], [user()]]
    with load(name) as model:
        expected = [model.chat(one, **GREEDY).logprobs for one in requests if one[0] != asking(CUT)]
    with load(name, memory=smallest_budget(folder_of(name)) + (14 << 20)) as model:
        answers = list(model.batch(requests, **GREEDY))
        assert isinstance(answers.pop(5), ouzel.RequestError)
        assert [answer.logprobs for answer in answers] == expected
        assert not model.engine.core.scheduler.admission.images._values


def test_a_slow_step_that_is_one_image_is_not_started_again_forever(model):
    engine, chunker = model.engine.core, model.engine.core.scheduler._chunker
    chunker._rows_in = lambda seconds: 8  # far fewer than the image has
    generation = model.submit(model.prepare(Request(messages=[asking(PICTURE)])))
    while (spans := engine.scheduler.schedule())[generation].images[0].values is None:
        model.step()
    rows = len(spans[generation].tokens)
    assert rows > 40
    assert not engine.scheduler.gives_up(spans, StepTiming(rows, 1000, 0, share=0.1))


def test_the_multi_token_head_changes_no_answer(load):
    answers = []
    for speculate in ("off", "head"):
        with load("qwen3_5", speculate=speculate) as model:
            answers.append(model.chat([asking(PICTURE)], **GREEDY | {"max_tokens": 20}).logprobs)
    assert answers[0] == answers[1]


def test_gemmas_assistant_changes_no_answer(folder_of, tmp_path):
    folder, answers = shutil.copytree(folder_of("gemma4"), tmp_path / "tiny"), []
    text = json.loads((folder / "config.json").read_text())["text_config"]
    shared = {key: text[key] for key in ("vocab_size", "sliding_window")}
    write_assistant(tmp_path / "tiny-assistant", text["hidden_size"], **shared)
    for speculate in ("off", "head"):
        tokens = seeing.MODELS["gemma4"].image_tokens
        with ouzel.load(folder, image_tokens=tokens, speculate=speculate) as model:
            answers.append(model.chat([asking(PICTURE)], **GREEDY | {"max_tokens": 20}).logprobs)
    assert answers[0] == answers[1]


def test_the_tower_stays_only_in_memory_that_nothing_else_wants(model):
    ledger = model.engine.core.ledger
    model.chat([user()], max_tokens=1)
    assert (model.reads_images, ledger.guest) == (True, None)
    expected = model.chat([asking(PICTURE)], **GREEDY).logprobs
    assert ledger.guest is not None
    spare = max(n for n in range(0, model.budget_bytes, 1 << 20) if ledger.can_lend(n))
    with model.engine.lend(spare):
        assert ledger.guest is None
    model.engine.core.scheduler.cache.evict(lambda: False)
    assert model.chat([asking(PICTURE)], **GREEDY).logprobs == expected


def test_a_file_that_changes_while_its_request_waits_is_refused(model, tmp_path):
    (path := tmp_path / "a.png").write_bytes(FILE)
    pieces = model.stream([asking(path)], max_tokens=1)
    path.write_bytes(saved(noise(50, 40, 1)))
    with pytest.raises(ouzel.RequestError, match="changed while"):
        next(pieces)
    assert model.chat([asking(path)], max_tokens=1).finish_reason


def test_a_request_that_stops_between_images_encodes_no_more(model, work):
    def stop(*_):
        if work["encode"]:
            raise KeyError

    with pytest.raises(KeyError):
        model.chat([asking(PICTURE, noise(9, 9), noise(9, 20))], progress=stop)
    assert work["encode"] == 1
    assert model.chat([asking(PICTURE)], max_tokens=1).finish_reason


def test_a_model_without_its_tower_says_so_and_still_answers(folder_of, tmp_path, caplog):
    folder = shutil.copytree(folder_of("gemma4"), tmp_path / "text")
    write_shards(folder, {n: e for n, e in read_shards(folder).items() if "vision" not in n})
    with ouzel.load(folder) as model:
        assert not model.reads_images
        with pytest.raises(ouzel.RequestError, match="without its vision tower; use a release"):
            model.chat([asking(PICTURE)])
        assert "[image omitted" in prompt_of(model, asking(PICTURE), ANSWER, user())
    assert "images are left out" in caplog.text


def test_run_takes_images(folder_of, model, tmp_path, forked_command):
    (path := tmp_path / "a.png").write_bytes(FILE)
    expected = model.chat([asking(FILE, FILE, "Compare.")], **GREEDY)
    options = ["--image-tokens=70", "--max-tokens=3", "--temperature=0", "--json"]
    result = forked_command(
        "run", folder_of("gemma4"), "Compare.", "--image", path, "--image", path, *options
    )
    printed = json.loads(result.stdout)
    assert printed["tokens"] == list(expected.tokens)
    assert printed["stats"]["prompt_tokens"] == expected.stats.prompt_tokens
    path.write_bytes(CUT)
    result = forked_command("run", folder_of("gemma4"), "--image", path)
    assert f"the image in {path} is damaged" in result.stderr
    result = forked_command("run", folder_of("gemma4"), "--image", path.as_uri())
    assert "fetches no URL" in result.stderr


def test_text_alone_imports_no_decoder(folder_of):
    code = (
        "import ouzel, sys; model = ouzel.load(sys.argv[1]);"
        "model.chat([{'role': 'user', 'content': 'Hi'}], max_tokens=1); print('PIL' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code, folder_of("gemma4")], capture_output=True)
    assert result.stdout.strip() == b"False"
