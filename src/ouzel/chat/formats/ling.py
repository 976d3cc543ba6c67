"""Ling, which calls tools as GLM does."""

from ouzel.chat.format import THINK, ChatFormat, Sampling
from ouzel.chat.formats.glm import GLM

LING = ChatFormat(
    name="ling",
    stops=("<|role_end|>",),
    reasoning=THINK._replace(is_optional=True),
    spare_stops=("<|endoftext|>",),
    calls=GLM.calls,
    sampling={"bailing_hybrid": Sampling({"temperature": 0.6, "top_p": 0.95, "top_k": 20})},
)

FORMATS = (LING,)
