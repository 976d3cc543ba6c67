"""Calls as each family of models writes them, with the special tokens spelled out."""

import json

_NEXT_MESSAGE = "<|end|><|start|>assistant"
_DEEPSEEK = ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>")
_AROUND = {  # what opens the calls, parts them and closes them
    "json": ("<tool_call>[", ", ", "]"),
    "qwen": ("", "\n", ""),
    "qwen-json": ("", "\n", ""),
    "glm-4.5": ("", "\n", ""),
    "deepseek-v3": (_DEEPSEEK[0], "\n", _DEEPSEEK[1]),
    "deepseek-v3.1": (_DEEPSEEK[0], "", _DEEPSEEK[1]),
    "dsml": ("<｜DSML｜tool_calls>\n", "\n", "\n</｜DSML｜tool_calls>"),
    "deepseek-v4.1": ("<｜DSML｜ calls>\n", "\n", "\n</｜DSML｜ calls>"),
    "kimi": ("<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>"),
    "lfm": ("<|tool_call_start|>[", ", ", "]<|tool_call_end|>"),
    "minimax": ("<minimax:tool_call>\n", "\n", "\n</minimax:tool_call>"),
    "harmony": ("", _NEXT_MESSAGE, ""),
    "kimi-k3": (
        "<|close|>response<|sep|><|open|>tools<|sep|>",
        "",
        "<|close|>tools<|sep|><|close|>message<|sep|>",
    ),
}
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}


def write_calls(style, name, calls, text=""):
    """Each of `calls` is the arguments of one. `text` comes first."""
    start, gap, end = _AROUND.get(style, ("", "", ""))
    if style == "inkling" and text:
        start, text = f"<|message_model|><|content_text|>{text}<|end_message|>", ""
    if style == "kimi-k3":
        start, text = f"<|open|>response<|sep|>{text}{start}", ""
    if text:
        preamble = f"<|channel|>commentary<|message|>{text}{_NEXT_MESSAGE}"
        start = (preamble if style == "harmony" else f"{text}\n\n") + start
    return start + gap.join(_call(style, name, arguments) for arguments in calls) + end


def _call(style, name, arguments):
    whole, as_json = json.dumps({"name": name, "arguments": arguments}), json.dumps(arguments)
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}

    def each(form):
        flags = {key: json.dumps(isinstance(value, str)) for key, value in arguments.items()}
        return "".join(form.format(key, text, flags[key]) for key, text in texts.items())

    match style:
        case "json":
            return whole
        case "gemma":
            return f"<|tool_call>call:{name}{_in_gemmas_notation(arguments)}<tool_call|>"
        case "qwen":  # the template of Qwen3.5 writes True and None
            texts |= {k: v for k, v in arguments.items() if isinstance(v, bool | None)}
            lines = each("<parameter={0}>\n{1}\n</parameter>\n")
            return f"<tool_call>\n<function={name}>\n{lines}</function>\n</tool_call>"
        case "qwen-json":
            return f"<tool_call>\n{whole}\n</tool_call>"
        case "glm" | "glm-4.5":
            gap = "\n" if style == "glm-4.5" else ""
            pairs = each(gap.join(["<arg_key>{0}</arg_key>", "<arg_value>{1}</arg_value>", ""]))
            return f"<tool_call>{name}{gap}{pairs}</tool_call>"
        case "deepseek-v3":
            call = f"function<｜tool▁sep｜>{name}\n```json\n{as_json}\n```"
            return f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>"
        case "deepseek-v3.1":
            return f"<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{as_json}<｜tool▁call▁end｜>"
        case "dsml":
            lines = each('<｜DSML｜parameter name="{0}" string="{2}">{1}</｜DSML｜parameter>\n')
            return f'<｜DSML｜invoke name="{name}">\n{lines}</｜DSML｜invoke>'
        case "deepseek-v4.1":
            lines = each('<｜DSML｜ parameter name="{0}" string="{2}">{1}</｜DSML｜ parameter>\n')
            return f'<｜DSML｜ invoke name="{name}">\n{lines}</｜DSML｜ invoke>'
        case "kimi":
            head = f"<|tool_call_begin|>functions.{name}:0<|tool_call_argument_begin|>"
            return f"{head}{as_json}<|tool_call_end|>"
        case "llama3":
            return "<|python_tag|>" + json.dumps({"name": name, "parameters": arguments})
        case "lfm":
            return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
        case "minimax":
            lines = each('<parameter name="{0}">{1}</parameter>\n')
            return f'<invoke name="{name}">\n{lines}</invoke>'
        case "inkling":
            body = f'{{"name":"{name}","args":{as_json}}}'
            return f"<|message_model|>{name}<|content_invoke_tool_json|>{body}<|end_message|>"
        case "kimi-k3":
            tags = "".join(
                f'<|open|>argument key="{key}" type="{_KINDS.get(type(arguments[key]), "object")}"'
                f"<|sep|>{text}<|close|>argument<|sep|>"
                for key, text in texts.items()
            )
            return f'<|open|>call tool="{name}" index="1"<|sep|>{tags}<|close|>call<|sep|>'
        case "harmony":
            head = f"<|channel|>commentary to=functions.{name} <|constrain|>json"
            return f"{head}<|message|>{as_json}"


def _in_gemmas_notation(value):
    match value:
        case str():
            return f'<|"|>{value}<|"|>'
        case list():
            return f"[{','.join(map(_in_gemmas_notation, value))}]"
        case dict():
            return "{" + ",".join(f"{k}:{_in_gemmas_notation(v)}" for k, v in value.items()) + "}"
    return json.dumps(value)
