"""Every name, flag, route and JSON key that the first release's manual showed. More may come."""

import json
import re
import shutil
from http.client import HTTPConnection

import numpy as np
import pytest

import ouzel
from tests.released.using import serving

# A list is a string of words. In a JSON key, `a.b` is within an object, and `a[].b` within a list.

MACHINE_FLAGS = "--memory --context --threads --device --gpu-memory --kv-type --mirror"
LOADING_FLAGS = f"{MACHINE_FLAGS} --speculate --prompt-cache --prompt-cache-size --trace"
GENERATING_FLAGS = """
    --system --think --no-think --max-tokens --temperature --top-k --top-p --min-p
    --repetition-penalty --presence-penalty --seed --stop --ignore-eos"""
FLAGS = {
    "run": f"{LOADING_FLAGS} {GENERATING_FLAGS} --file --raw --schema --json",
    "chat": f"{LOADING_FLAGS} {GENERATING_FLAGS}",
    "serve": f"{LOADING_FLAGS} --host --port --api-key --allow-origin --queue --idle-timeout",
    "batch": f"""{LOADING_FLAGS} {GENERATING_FLAGS}
        -o --template --schema --choices --limit --raw --encoding --ray""",
    "plan": f"{MACHINE_FLAGS} --json",
    "bench": f"""{MACHINE_FLAGS}
        --prompt-tokens --warmup-tokens --decode-tokens --seed --minutes --trace --json""",
    "pull": "",
    "list": "--json",
    "rm": "--yes",
    "doctor": "--json",
    "completion": "",
}
CHOICES = {
    "--device": "auto cpu cuda",
    "--kv-type": "float16 float32",
    "--speculate": "auto off ngrams head",
}
SHORT_NAMES = {
    "granite3.1-1b": "ibm-granite/granite-3.1-1b-a400m-instruct",
    "gemma4-26b": "google/gemma-4-26B-A4B-it-qat-q4_0-gguf:Q4_0",
    "gemma4-31b": "google/gemma-4-31B-it-qat-q4_0-gguf:Q4_0",
    "qwen3.5-27b": "unsloth/Qwen3.5-27B-GGUF:Q4_K_M",
    "qwen3.5-35b": "unsloth/Qwen3.5-35B-A3B-GGUF:Q4_K_M",
    "qwen3.5-122b": "unsloth/Qwen3.5-122B-A10B-GGUF:Q4_K_M",
    "qwen3.5-397b": "unsloth/Qwen3.5-397B-A17B-GGUF:Q4_K_M",
    "qwen3.6-35b": "unsloth/Qwen3.6-35B-A3B-GGUF:UD-Q4_K_M",
    "qwen3-30b": "Qwen/Qwen3-30B-A3B-GGUF:Q4_K_M",
    "qwen3-coder-30b": "unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF:Q4_K_M",
    "qwen3-next-80b": "Qwen/Qwen3-Next-80B-A3B-Instruct-GGUF:Q4_K_M",
    "gpt-oss-20b": "ggml-org/gpt-oss-20b-GGUF:MXFP4",
    "gpt-oss-120b": "ggml-org/gpt-oss-120b-GGUF:MXFP4",
    "glm-4.5-air": "unsloth/GLM-4.5-Air-GGUF:Q4_K_M",
    "glm-4.7-flash": "unsloth/GLM-4.7-Flash-GGUF:Q4_K_M",
    "nemotron-3-nano-30b": "unsloth/Nemotron-3-Nano-30B-A3B-GGUF:Q4_K_M",
}


def under(prefix, keys):
    return " ".join(f"{prefix}.{key}" for key in keys.split())


STATS = """
    prompt_tokens cached_tokens prompt_seconds prompt_disk_bytes decode_tokens decode_seconds
    decode_disk_bytes hit_rate peak_memory_bytes backend prompt_link_bytes decode_link_bytes
    drafted_tokens accepted_tokens"""
RUN_KEYS = f"text reasoning tokens finish_reason {under('stats', STATS)}"
ESTIMATE_KEYS = f"""
    budget_bytes peak_memory_bytes longest_context prompt_tokens_per_second decode_tokens_per_second
    cached_share hit_rate disk_bytes_per_token gpu_cached_share gpu_hit_rate to_gpu_bytes_per_token
    gpu_memory {under("memory", "process trunk experts state activations")}"""
PLAN_KEYS = f"""
    model trunk_bytes expert_bytes download_bytes free_disk_bytes available_memory_bytes
    disk_bytes_per_second threads backend context_tokens budget_bytes smallest_budget_bytes gpu
    link_bytes_per_second gpu_bytes_per_second gpu_budget_bytes smallest_gpu_budget_bytes
    {under("estimates[]", ESTIMATE_KEYS)}"""
DECODE_KEYS = f"""
    tokens seconds tokens_per_second hit_rate disk_bytes_per_token unused_disk_bytes_per_token
    to_gpu_bytes_per_token from_gpu_bytes_per_token gpu_hit_rate weight_bytes_per_token
    limit_tokens_per_second share_of_limit
    {under("seconds_per_token", "trunk experts attention other_ops gpu disk_wait sampling")}"""
BENCH_KEYS = f"""
    model mirrors threads kv_type context_tokens warmup_tokens seed
    {under("machine", "disk_bytes_per_second ram_bytes_per_second ram_probe_bytes")}
    {under("machine", "gpu link_bytes_per_second gpu_bytes_per_second")}
    {under("runs[]", "budget_bytes peak_memory_bytes backend load_seconds first_token_seconds")}
    {under("runs[]", "gpu_budget_bytes peak_gpu_memory_bytes")}
    {under("runs[].prompt", "tokens tokens_per_second disk_bytes link_bytes")}
    {under("runs[].decode", DECODE_KEYS)}
    {under("throttling", "verdict cause slowdown noise intervals[].end_seconds")}
    {under("throttling.intervals[].decode", DECODE_KEYS)}
    routes.recorded.hit_rate"""
DOCTOR_KEYS = f"""
    is_broken software cpu memory kernels drive advice
    {under("gpu", "devices is_used reason card kernels")}"""
DOCTOR_GPU_KEYS = f"""
    kernels.checks kernels.failures
    {under("card", "name compute_capability free_bytes total_bytes")}
    {under("card", "link_bytes_per_second memory_bytes_per_second")}"""
LIST_KEYS = "name short_name source path size_bytes status problem"

ANSWER_FIELDS = """
    text reasoning tokens tool_calls logprobs finish_reason stats probabilities message"""
PIECE_FIELDS = "text reasoning token tool_calls logprob finish_reason stats stop"
ERRORS = {
    "OuzelError": "",
    "ModelError": "OuzelError",
    "BudgetError": "OuzelError",
    "RequestError": "OuzelError ValueError",
    "ContextError": "RequestError",
    "ReadError": "OuzelError OSError",
}
SAMPLING = {
    "max_tokens": 3, "temperature": 0.5, "top_k": 40, "top_p": 0.9, "min_p": 0.01,
    "repetition_penalty": 1.1, "presence_penalty": 0.2, "seed": 5,
}  # fmt: skip
OPTIONS = SAMPLING | {
    "stop": ["END"], "ignore_eos": True, "frequency_penalty": 0.1, "logit_bias": {64: 100},
    "logprobs": 2,
}  # fmt: skip

QUESTION = [{"role": "user", "content": "Hi"}]
COMMON_FIELDS = """
    stream temperature top_p top_k min_p repetition_penalty presence_penalty frequency_penalty
    logit_bias seed stop ignore_eos"""
# Each has its least body, its own fields, and a key of its reply.
POST_ROUTES = {
    "/v1/chat/completions": (
        {"messages": QUESTION, "max_tokens": 1},
        """max_completion_tokens max_tokens reasoning_effort response_format tools tool_choice
        parallel_tool_calls logprobs top_logprobs chat_template_kwargs""",
        "choices[].message.content",
    ),
    "/v1/completions": (
        {"prompt": "Hi", "max_tokens": 1},
        "max_tokens logprobs response_format",
        "choices[].text",
    ),
    "/v1/responses": (
        {"input": "Hi", "max_output_tokens": 1},
        """max_output_tokens reasoning.effort text.format tools tool_choice parallel_tool_calls
        include top_logprobs""",
        "output",
    ),
    "/v1/messages": (
        {"messages": QUESTION, "max_tokens": 1},
        """max_tokens thinking.type output_config.effort output_config.format tools
        tool_choice""",
        "usage.input_tokens",
    ),
}
METRICS = """
    requests_total requests_running requests_waiting first_token_seconds_bucket prompt_tokens_total
    cached_tokens_total generated_tokens_total disk_bytes_total expert_lookups_total
    expert_hits_total to_gpu_bytes_total from_gpu_bytes_total gpu_hits_total budget_bytes
    resident_bytes peak_resident_bytes gpu_budget_bytes model_loaded"""


def missing(names, present):
    return sorted(set(names.split()) - set(present))


def keys_of(value, path=""):
    yield path.lstrip(".")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from keys_of(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys_of(item, f"{path}[]")


def json_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def as_flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


@pytest.fixture(scope="module")
def machine(thin_gguf, tmp_path_factory):
    """The options of every command that opens a model, but for the GPU's budget."""
    mirror = shutil.copy(thin_gguf, tmp_path_factory.mktemp("mirror"))
    return {
        "memory": "400MiB", "context": 96, "threads": 1, "device": "cpu", "kv_type": "float32",
        "mirror": mirror,
    }  # fmt: skip


def loading(folder):
    """The further options of those that answer."""
    return {
        "speculate": "off",
        "prompt_cache": folder / "cache",
        "prompt_cache_size": "64MiB",
        "trace": folder / "trace.npz",
    }


@pytest.mark.parametrize("name", FLAGS)
def test_a_command_has_its_flags(printed_by, name):
    text = printed_by(name, "--help")
    assert missing(FLAGS[name], re.findall(r"(?m)(?:^  |, |/ )(--?[a-z][a-z-]*)", text)) == []
    for flag in CHOICES.keys() & FLAGS[name].split():
        assert missing(CHOICES[flag], re.search(rf"{flag} \[(.*?)]", text)[1].split("|")) == []


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_has_its_completion(printed_by, shell):
    assert "_OUZEL_COMPLETE" in printed_by("completion", shell)


def test_run_takes_its_flags_and_prints_its_keys(command, thin_gguf, machine, tmp_path):
    flags = [*as_flags(machine | loading(tmp_path) | SAMPLING), "--stop=END", "--ignore-eos"]
    flags += ["--system=Be brief.", "--think", "--file=-", "--json"]
    kernels = {"OUZEL_KERNELS": "portable"}
    answer = json_of(command("run", thin_gguf, "Read:", *flags, stdin=b"this", env=kernels))
    assert missing(RUN_KEYS, keys_of(answer)) == []
    assert (len(answer["tokens"]), answer["finish_reason"]) == (3, "length")
    assert answer["stats"]["backend"] == "cpu-portable"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "trace.npz"]


def test_plan_takes_its_flags_and_prints_its_keys(command, thin_gguf, machine):
    plan = json_of(command("plan", thin_gguf, *as_flags(machine), "--json"))
    assert missing(PLAN_KEYS, keys_of(plan)) == []
    assert (plan["budget_bytes"], plan["context_tokens"], plan["threads"]) == (400 << 20, 96, 1)


def test_bench_takes_its_flags_and_prints_its_keys(command, thin_gguf, machine, tmp_path):
    own = {"prompt_tokens": 4, "warmup_tokens": 1, "decode_tokens": 2, "seed": 7, "minutes": 0.001}
    flags = as_flags(machine | own | {"memory": "200MiB", "trace": tmp_path / "trace.npz"})
    report = json_of(command("bench", thin_gguf, *flags, "--json"))
    assert missing(BENCH_KEYS, keys_of(report)) == []
    assert (report["seed"], report["kv_type"], len(report["mirrors"])) == (7, "float32", 1)


@pytest.mark.slow
def test_doctor_prints_its_keys(command, thin_gguf):
    report = json_of(command("doctor", thin_gguf, "--json"))
    assert missing(DOCTOR_KEYS, keys_of(report)) == []
    if report["gpu"]["card"]:
        assert missing(DOCTOR_GPU_KEYS, keys_of(report["gpu"])) == []


def test_list_prints_its_keys_and_knows_the_short_names(command, fixed_folder, tmp_path):
    for model_id in SHORT_NAMES.values():
        repository, _, tag = model_id.partition(":")
        root, commit = tmp_path / "hub" / f"models--{repository.replace('/', '--')}", "0" * 40
        (snapshot := root / "snapshots" / commit).mkdir(parents=True)
        (root / "refs").mkdir()
        (root / "refs/main").write_text(commit)
        if tag:
            (snapshot / f"model-{tag}.gguf").write_bytes(b"GGUF")
        else:
            shutil.copytree(fixed_folder, snapshot, dirs_exist_ok=True)
    homes = "HOME USERPROFILE XDG_CACHE_HOME LOCALAPPDATA OLLAMA_MODELS LLAMA_CACHE"
    env = dict.fromkeys(homes.split(), str(tmp_path / "home"))
    env |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    models = json_of(command("list", "--json", env=env))
    assert missing(LIST_KEYS, models[0]) == []
    assert {model["short_name"]: model["name"] for model in models} == SHORT_NAMES
    assert {model["status"] for model in models} == {"ready", "cannot run"}


def test_load_takes_its_keywords(thin_gguf, machine, tmp_path):
    keywords = machine | loading(tmp_path) | {"memory": 4 << 30, "gpu_memory": None}
    model = ouzel.load(thin_gguf, **keywords)
    assert isinstance(model, ouzel.Model)
    assert (model.budget_bytes, model.context, model.gpu_budget_bytes) == (4 << 30, 96, None)
    model.generate("Hi", max_tokens=1)
    model.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "trace.npz"]


@pytest.fixture(scope="module")
def model(thin_gguf):
    with ouzel.load(thin_gguf, context=1024) as model:
        yield model


def test_every_way_to_answer_takes_the_options_and_gives_the_fields(model):
    reports = []
    options = OPTIONS | {"progress": lambda done, total: reports.append((done, total))}
    requests = ["Hi", [5, 6], QUESTION, {"prompt": "Hi"}, {"messages": QUESTION, "think": True}]
    answers = [
        model.chat(messages=QUESTION, think=False, **options),
        model.generate(prompt="Hi", **options),
        model.generate([5, 6], **options),
        *model.batch(requests=requests, think=None, **OPTIONS),
    ]
    assert (len(answers), (2, 2) in reports) == (8, True)
    for answer in answers:
        assert isinstance(answer, ouzel.Answer)
        assert isinstance(answer.stats, ouzel.Stats)
        assert missing(ANSWER_FIELDS, dir(answer)) + missing(STATS, dir(answer.stats)) == []
        assert (answer.text, answer.tokens, answer.finish_reason) == ("aaa", [64] * 3, "length")
        first = answer.logprobs[0]
        assert isinstance(first, ouzel.Logprob)
        assert (first.token, first.bytes, len(first.top)) == (64, b"a", 2)
        assert first.logprob <= first.top[0].logprob
    assert answers[0].message == {"role": "assistant", "content": "aaa", "reasoning_content": ""}

    for prompt in ("Hi", [5, 6], QUESTION):
        *_, last = model.stream(prompt=prompt, **options | {"stop": "aa"})
        assert isinstance(last, ouzel.Piece)
        assert missing(PIECE_FIELDS, dir(last)) == []
        assert (last.finish_reason, last.stop, type(last.stats)) == ("stop", "aa", ouzel.Stats)


def test_a_model_takes_tools_a_schema_and_choices(model):
    city = {"properties": {"city": {"const": "Oslo"}}, "required": ["city"], "type": "object"}
    city["additionalProperties"] = False
    tool = {"name": "weather", "description": "Rain?", "parameters": city, "strict": True}
    calling = {"tool_choice": {"name": "weather"}, "parallel_tool_calls": False, "seed": 1}
    answer = model.chat(QUESTION, tools=[tool], **calling)
    *_, last = model.stream(QUESTION, tools=[{"type": "function", "function": tool}], **calling)
    (call,) = answer.tool_calls
    assert isinstance(call, ouzel.ToolCall)
    assert (call.name, call.arguments, type(call.id)) == ("weather", {"city": "Oslo"}, str)
    assert answer.finish_reason == last.finish_reason == "tool_calls"

    held = {"schema": {"const": 7}, "seed": 1}
    answers = [
        model.chat(QUESTION, **held),
        model.generate("a", **held),
        *model.batch(["a"], **held),
    ]
    assert [json.loads(answer.text) for answer in answers] == [7] * 3
    (labelled,) = model.batch([QUESTION], choices=["yes", "no"])
    assert labelled.probabilities.keys() == {"yes", "no"}


def test_a_model_has_its_tokenizer_and_logits(model):
    ids = model.tokenizer.encode("Hello")
    assert model.tokenizer.decode(ids) == "Hello"
    logits = model.logits(ids)
    assert (logits.shape, logits.dtype) == ((5, 260), np.float32)


def test_errors_have_their_bases_and_fields(model, thin_gguf):
    for name, bases in ERRORS.items():
        assert missing(bases, [base.__name__ for base in getattr(ouzel, name).__mro__]) == []
    with pytest.raises(ouzel.ContextError) as long:
        model.generate([5] * 1025)
    assert (long.value.prompt_tokens, long.value.context) == (1025, 1024)
    with pytest.raises(ouzel.BudgetError) as small:
        ouzel.load(thin_gguf, memory=1)
    assert small.value.smallest_bytes > 1


@pytest.fixture(scope="module")
def fetch(thin_gguf, machine, tmp_path_factory):
    own = {
        "host": "127.0.0.1", "api_key": "key", "allow_origin": "http://localhost:3000", "queue": 4,
        "idle_timeout": "10m",
    }  # fmt: skip
    flags = as_flags(machine | loading(tmp_path_factory.mktemp("served")) | own)
    with serving(thin_gguf, *flags) as url:

        def send(route, body=None, key="key"):
            connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, route, data, {"x-api-key": key, "Connection": "close"})
            with connection.getresponse() as reply:
                return reply.status, reply.read().decode()

        yield send


@pytest.mark.parametrize("route", POST_ROUTES)
def test_a_protocol_answers_and_reads_its_fields(fetch, route):
    """An unknown field would be ignored, so one that is refused a senseless value is known."""
    body, fields, key = POST_ROUTES[route]
    status, text = fetch(route, body)
    assert (status, key in keys_of(json.loads(text))) == (200, True)
    for field in f"{COMMON_FIELDS} {fields}".split():
        outer, _, inner = field.partition(".")
        senseless = {inner: [[0.5]]} if inner else [[0.5]]
        status, text = fetch(route, body | {outer: senseless})
        assert (status, outer in text) == (400, True), field


def test_the_other_routes_answer(fetch):
    def get(route, body=None):
        return json.loads(fetch(route, body)[1])

    assert get("/v1/messages/count_tokens", {"messages": QUESTION}) == {"input_tokens": 20}
    assert get("/v1/models")["data"][0]["id"] == get("/v1/models/thin")["id"] == "thin"
    assert get("/health").items() >= {"status": "ok", "loaded": "thin"}.items()
    assert [fetch(route, key="wrong")[0] for route in ("/", "/health", "/metrics")] == [
        200,
        200,
        401,
    ]
    error = get("/v1/completions", {"prompt": [5] * 97})["error"]
    assert error["code"] == "context_length_exceeded"


def test_the_metrics_have_their_names_and_labels(fetch):
    fetch("/v1/completions", {"prompt": "Hi", "max_tokens": 1, "ignore_eos": True})
    _, text = fetch("/metrics")
    assert missing(METRICS, re.findall(r"(?m)^ouzel_(\w+)", text)) == []
    assert 'ouzel_requests_total{model="thin",outcome="length"}' in text
    assert 'ouzel_model_loaded{model="thin"} 1' in text
