"""The work that `ouzel bench` times: its lengths, its sampling and its prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, cycle, islice
from typing import Any

from ouzel.errors import RequestError
from ouzel.options import integer, option

SAMPLING: dict[str, Any] = {
    "temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0,
    "repetition_penalty": 1, "presence_penalty": 0, "ignore_eos": True,
}  # fmt: skip

_MOST_MINUTES = 24 * 60


def _check_minutes(name: str, minutes: float) -> float:
    if not 0 < minutes <= _MOST_MINUTES:
        raise RequestError(f"{name} must be over 0 and at most {_MOST_MINUTES}, not {minutes:g}")
    return minutes


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Prefill gives the first token. The warm-up tokens follow it, and then the timed ones."""

    prompt_tokens: int = integer(128, 1, help="The prompt's length. Default: 128.")
    warmup_tokens: int = integer(16, 0, help="Tokens to decode before timing. Default: 16.")
    decode_tokens: int = integer(64, 1, help="Tokens to decode and time. Default: 64.")
    seed: int = integer(1, 0, metavar="S", help="For sampling. Default: 1.")
    minutes: float | None = option(
        None, float, _check_minutes, "Decode for so long, to see if the machine throttles.", "N"
    )

    @property
    def answer_tokens(self) -> int:
        return 1 + self.warmup_tokens + self.decode_tokens

    @property
    def context_tokens(self) -> int:
        return self.prompt_tokens + self.answer_tokens

    def prompt_ids(self, encode: Callable[[str], list[int]]) -> list[int]:
        """The text, repeated as needed. A repeat leaves out the first token, which may be BOS."""
        ids = encode(_TEXT)
        return list(islice(chain(ids, cycle(ids[1:])), self.prompt_tokens))


# Random tokens would be routed unlike any real text, and so give false hit rates.
_TEXT = """\
The ferry to the island runs twice a day in winter, and on the morning I crossed it carried four \
passengers, a crate of oranges and a new bearing for the pumping station. I had come to find out \
how a place with nine hundred people and no river keeps its taps running. The engineer who met me \
on the quay said that the short answer was rain, and that the long answer would take until dinner.

We began at the reservoir, a shallow bowl of granite above the town. It holds 60,000 cubic metres \
when it is full. Each resident uses about 140 litres a day, so the store would last for more than \
a year if nobody else came. But in July the population triples, the gardens are thirsty, and the \
sun takes five millimetres off the surface between dawn and dusk. "People think that a drought is \
a kind of weather," she said. "To me it is a subtraction."

Her grandfather had done the same job with a notched pole and a ledger. The ledgers survive, from \
1931 onwards, and they record more than the level of the water: a wedding, a stranded whale, the \
winter when the harbour froze and the doctor arrived on skis. Historians have used them to date \
the collapse of the herring fishery, because the cannery was the largest customer and its meter \
simply stopped.

Today a sensor reports every ten minutes, and a short program looks for leaks. The idea is that \
hardly anyone runs a tap at three in the morning, so whatever flows then is probably being lost.

```python
def leaking_districts(readings, threshold=1.5):
    \"\"\"Return the districts whose night flow is well above its usual level.\"\"\"
    suspects = []
    for district, flows in readings.items():
        usual = statistics.median(flows[:-1])
        if flows[-1] > threshold * usual:
            suspects.append((district, flows[-1] - usual))
    return sorted(suspects, key=lambda item: item[1], reverse=True)
```

Finding the district is the easy part. To find the hole, she clamps two microphones to the pipe, \
one at each end. The hiss of the leak reaches the nearer one first. If the pipe has length L, \
sound travels along it at speed v, and the delay is t, then the leak lies at x = (L - vt) / 2 from \
the nearer end. With 200 metres of iron pipe, 1,200 metres a second and a delay of 0.05 seconds, \
she tells the crew to dig at 70 metres, and she is seldom out by more than the width of a spade.

Clean water is a separate problem. Rain that has crossed a moor is the colour of weak tea, and \
chlorine reacts with the dissolved peat to form compounds that the law strictly limits. So the \
water first seeps through a bed of sand, where a living film of bacteria and algae digests most of \
what should not be there. The method is two centuries old and needs no electricity.

None of this is cheap. The council has twice voted against charging by the litre, on the grounds \
that large families would pay the most, and twice raised the harbour dues instead. The hotel \
owners have hired a lawyer. Over dinner, which was mackerel fried in oatmeal with a sharp \
gooseberry sauce, I asked her what she would do if the decision were hers alone. She thought about \
it for some time, and then gave me three answers.

"""
