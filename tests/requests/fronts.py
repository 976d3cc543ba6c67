"""One conversation through every front, to see the prompt that each hands to the engine."""

import json
from contextlib import suppress

from click.testing import CliRunner

import ouzel
from ouzel.cli.entry import ouzel as command
from ouzel.engine.engine import Engine
from tests import tiny
from tests.server.calling import CHAT, MESSAGES, RESPONSES

SUBMITTED = "the prompt reached the engine"


def write_model(path, template, specials):
    keys = {}
    if "<bos>" in specials:
        keys["tokenizer.ggml.bos_token_id"] = 256 + specials.index("<bos>")
    return tiny.write_with_tokens(path, specials, template, keys)


class Fronts:
    """Each method gives the prompt's ids, or else the message of the refusal. Nothing is run."""

    def __init__(self, path, serve, monkeypatch):
        self.model, self.server, self._path = ouzel.load(path), serve(path), path
        self._prompts = []

        def submit(engine, sequence):
            self._prompts.append(sequence.prompt.tokens)
            raise ouzel.RequestError(SUBMITTED)

        monkeypatch.setattr(Engine, "submit", submit)

    def text(self, prompt):
        assert isinstance(prompt, list), prompt
        return self.model.tokenizer.decode(prompt)

    def python(self, messages, **arguments):
        try:
            self.model.chat(messages, **arguments)
        except ouzel.RequestError as error:
            return self.outcome(str(error))

    def http(self, route, **body):
        result = self.server.post(route, body)
        assert result.status == 400
        return self.outcome(result.error)

    def batch(self, lines):
        source, output = self._path.with_name("in.jsonl"), self._path.with_name("out.jsonl")
        source.write_text("".join(json.dumps(line) + "\n" for line in lines))
        for stale in source.parent.glob("out.jsonl*"):
            stale.unlink()
        with suppress(SystemExit):
            CliRunner().invoke(command, ["batch", str(self._path), str(source), "-o", str(output)])
        results = map(json.loads, output.read_text().splitlines())
        return [self.outcome(result["error"]["message"]) for result in results]

    def interactive(self, messages, tools=None, **fields):
        """Through Python and the three protocols."""
        return {
            "python": self.python(messages, tools=tools, **fields),
            "chat": self.http(CHAT, messages=messages, tools=tools, **fields),
            "messages": self.http(MESSAGES, **as_anthropic(messages, tools or []), **fields),
            "responses": self.http(RESPONSES, **as_responses(messages, tools or []), **fields),
        }

    def outcome(self, message):
        return self._prompts.pop(0) if message.endswith(SUBMITTED) else message


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def as_anthropic(messages, tools):
    cached = {"cache_control": {"type": "ephemeral"}}
    body = {"messages": [], "tools": []}
    for tool in tools:
        function = tool["function"].items()
        renamed = {key.replace("parameters", "input_schema"): value for key, value in function}
        body["tools"].append(renamed | cached)
    for index, message in enumerate(messages):
        role, blocks = message["role"], _parts(message["content"])
        if role == "system" and not index:
            body["system"] = blocks
            continue
        if role == "tool":
            result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
            role, blocks = "user", [{"type": "tool_result", **result, **cached}]
        if "reasoning_content" in message:
            thinking = {"thinking": message["reasoning_content"], "signature": "x"}
            blocks = [{"type": "thinking", **thinking}, *blocks]
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            blocks = [
                *blocks,
                {"type": "tool_use", "id": call["id"], "name": name, "input": arguments},
            ]
        if index and role == "user" and messages[index - 1]["role"] == "tool":
            body["messages"][-1]["content"] += blocks
        else:
            body["messages"].append({"role": role, "content": list(blocks)})
    return body


def as_responses(messages, tools):
    items = []
    for message in messages:
        role, content = message["role"], message["content"]
        if reasoning := message.get("reasoning_content"):
            thought = [{"type": "reasoning_text", "text": reasoning}]
            items.append({"type": "reasoning", "id": "rs_1", "summary": [], "content": thought})
        if isinstance(content, list):
            kind = "output_text" if role == "assistant" else "input_text"
            content = [
                part | {"type": kind} if part.get("type") == "text" else part for part in content
            ]
        if role == "tool":
            call_id = message["tool_call_id"]
            items.append({"type": "function_call_output", "call_id": call_id, "output": content})
        elif content or not (reasoning or "tool_calls" in message):
            items.append({"type": "message", "role": role, "content": content})
        for call in message.get("tool_calls", ()):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return {"input": items, "tools": [{"type": "function", **tool["function"]} for tool in tools]}
