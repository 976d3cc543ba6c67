"""The budgets to try when none is given."""

from ouzel.memory.limits import SAFE_SHARE

_MIB = 1 << 20
_PADDING = 1.06  # of weights in memory, each matrix of which is aligned for direct reads
_WORKING_BYTES = 256 * _MIB  # for a prompt's activations


def resident_budget(smallest_bytes: int, file_bytes: int) -> int:
    """A budget that holds all of a model's weights."""
    return smallest_bytes + int(file_bytes * _PADDING) + _WORKING_BYTES


def choose_budgets(smallest_bytes: int, file_bytes: int, available_bytes: int) -> list[int]:
    """Budgets that hold 1/8, 1/4, 1/2 and all of the weights, or of as many as can fit here."""
    most = max(smallest_bytes, int(available_bytes * SAFE_SHARE) // _MIB * _MIB)
    room = min(file_bytes, most - smallest_bytes)
    wanted = [smallest_bytes + room // parts for parts in (8, 4, 2)]
    wanted.append(resident_budget(smallest_bytes, file_bytes))
    return sorted({min(_round_up(nbytes), most) for nbytes in wanted})


def _round_up(nbytes: int) -> int:
    """Round up to a size that someone might type: 1, 1.5, 2, 3, 4, 6 and so on."""
    return nbytes + -nbytes % (1 << nbytes.bit_length() - 2)
