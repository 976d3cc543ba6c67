"""DeepSeek V3, R1 and V3.1: a section of calls. V3.1 has no code fence around the arguments."""

import re
from dataclasses import replace

from ouzel.chat.calls.cursor import CLOSE, OPEN
from ouzel.chat.calls.sections import CALL, SECTION_END, SEPARATOR, Section
from ouzel.chat.format import THINK, ChatFormat, Sampling

_SPECIAL_TOKENS = {
    OPEN: "<｜tool▁calls▁begin｜>",
    CALL: "<｜tool▁call▁begin｜>",
    SEPARATOR: "<｜tool▁sep｜>",
    CLOSE: "<｜tool▁call▁end｜>",
    SECTION_END: "<｜tool▁calls▁end｜>",
}
_FENCED_CALL = "function" + SEPARATOR + "{name}\n```json\n{arguments}\n```"
_UNOPENED_RESULTS = re.compile("(?<=<｜end▁of▁sentence｜>)\n?(?=<｜tool▁output▁begin｜>)")


def _with_opened_results(prompt: str) -> str:
    """The first templates of DeepSeek V3 and R1 open only the first group of results."""
    return _UNOPENED_RESULTS.sub("<｜tool▁outputs▁begin｜>", prompt)


V3_1 = ChatFormat(
    name="deepseek-v3.1",
    stops=("<｜end▁of▁sentence｜>",),
    signs=(_SPECIAL_TOKENS[OPEN],),
    bos="<｜begin▁of▁sentence｜>",
    reasoning=THINK,
    knows_template=lambda template: "```json" not in template,
    turns=(
        "<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>",
        "<｜tool▁outputs▁begin｜>", "<｜tool▁output▁begin｜>",
    ),
    calls=Section(_SPECIAL_TOKENS, "{name}" + SEPARATOR + "{arguments}").syntax(),
    sampling={"deepseek_v3": Sampling({"temperature": 0.6, "top_p": 0.95})},
)  # fmt: skip
V3 = replace(  # and R1
    V3_1,
    name="deepseek-v3",
    reasoning=THINK._replace(is_optional=True),
    knows_template=lambda template: True,
    calls=Section(_SPECIAL_TOKENS, _FENCED_CALL, gap="\n").syntax(),
    repair_prompt=_with_opened_results,
)

FORMATS = (V3_1, V3)
