import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.formats import open_checkpoint
from ouzel.graph import Op, Program, Tensor, allocate, nodes, record
from ouzel.graph.ops import output_rows, rotation, soft_cap
from ouzel.models import record_model
from tests import tiny


@settings(derandomize=True, max_examples=100)
@given(st.data())
def test_tensors_that_are_alive_together_never_overlap(data):
    tensors, ops = [], []
    for _ in range(data.draw(st.integers(1, 25))):
        inputs = data.draw(st.lists(st.sampled_from(tensors), max_size=3)) if tensors else []
        shapes = data.draw(
            st.lists(st.tuples(st.integers(1, 70), st.booleans()), min_size=1, max_size=3)
        )
        outputs = [Tensor(width, [], is_output) for width, is_output in shapes]
        if inputs and data.draw(st.booleans()):
            outputs = [inputs[0].like()]
            ops.append(nodes.Add(tuple(inputs), tuple(outputs)))
        else:
            ops.append(Op(tuple(inputs), tuple(outputs)))
        tensors += outputs
    arenas = allocate(Program(tuple(ops), Tensor(1, [], True)))

    def life(tensor):
        uses = [i for i, op in enumerate(ops) if tensor in op.inputs + op.outputs]
        return set(range(uses[0], uses[-1] + 1))

    def place(tensor):
        return set(range(arenas.offsets[tensor], arenas.offsets[tensor] + tensor.width))

    for a, b in itertools.combinations(tensors, 2):
        if a.is_output == b.is_output and life(a) & life(b) and place(a) & place(b):
            op = ops[max(life(a))]  # only an op that works in place may have both, as it ends `a`
            assert (isinstance(op, nodes.InPlace), op.inputs[0], op.outputs[0]) == (True, a, b)
            assert place(a) == place(b)
    for tensor in tensors:
        width = arenas.output_row_width if tensor.is_output else arenas.row_width
        assert max(place(tensor)) < width


def program_of(path, types, **options):
    return record_model(open_checkpoint(tiny.write_gguf(path, types, **options))).program


def test_activations_do_not_grow_with_depth(tmp_path):
    shallow, deep = (program_of(tmp_path / f"{n}.gguf", ["Q4_0"], layers=n) for n in (2, 6))
    assert allocate(deep).row_width == allocate(shallow).row_width


def test_capping_the_logits_takes_no_second_buffer():
    program = record(lambda tokens: soft_cap(output_rows(rotation(tokens, np.ones(500))), 30))
    assert allocate(program).output_row_width == 0


def test_products_of_one_input_are_fused_whatever_their_types(tmp_path):
    first, *_ = program_of(tmp_path / "tiny.gguf", ["Q4_0", "F16"], layers=1).all(nodes.Matmul)
    names = [matrix.name.split(".")[-2] for matrix in first.matrices]
    assert names == ["attn_q", "attn_k", "attn_v"]
