"""For Granite, and for any model that no other format knows. It is told to call tools in JSON."""

from dataclasses import replace

from ouzel.chat.calls import json_list
from ouzel.chat.format import ChatFormat

GENERIC = ChatFormat(
    name="generic", priority=-4, calls=json_list.SYNTAX, hides_uncallable_tools=True
)
CHATML = replace(GENERIC, name="chatml", priority=-3, stops=("<|im_end|>", "<|endoftext|>"))

FORMATS = (CHATML, GENERIC)
