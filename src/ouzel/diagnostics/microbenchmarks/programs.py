"""Small programs that do a part of a model's work, on rows of zeros."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ouzel.formats import Source, StoredTensor
from ouzel.graph import Op, Program, Routing, Stack, Tensor, nodes
from ouzel.memory.inventory import cut_into_tiles, stored_bytes

SAMPLE_BYTES = 256 << 20  # several times what a CPU's caches hold

_TILES_AT_ONCE = 4
_EXPERT_LAYERS = 8
_ALIGNMENT = 32  # of tensors in a file

Matrices = Sequence[StoredTensor]  # that multiply the same rows


def sample_products(program: Program) -> list[Matrices]:
    """A random sample of the matrix products that one token needs, of about SAMPLE_BYTES."""
    products = list(_products(program))
    random.Random(0).shuffle(products)
    totals = np.cumsum([stored_bytes(matrices) for matrices in products])
    return products[: max(1, int(np.searchsorted(totals, SAMPLE_BYTES)))]


def multiplying(products: list[Matrices], stand_in: Source) -> Program:
    ops: list[Op] = []
    for matrices in products:
        x = Tensor(matrices[0].shape[1], [])
        results = tuple(x.like(matrix.shape[0]) for matrix in matrices)
        moved = tuple(_moved(matrix, stand_in) for matrix in matrices)
        ops += [_zeroing(x), nodes.Matmul((x,), results, moved)]
    return _without_logits(ops)


def without_weights(program: Program) -> Program:
    ops: list[Op] = []
    for op in program.ops:
        if isinstance(op, nodes.Embed | nodes.Matmul | nodes.Experts):
            ops += map(_zeroing, op.outputs)
        elif not isinstance(op, nodes.Prefetch):
            ops.append(op)
    return replace(program, ops=tuple(ops))


def routed_at_random(program: Program, stand_in: Source | None) -> Program:
    """A program of a few layers' experts, routed by sines of the position, so as if at random."""
    layers, chance = program.all(nodes.Experts), np.random.default_rng(0)
    routes = {route.outputs[0]: route for route in program.all(nodes.Route)}
    ops: list[Op] = []
    for layer in layers[:: -(-len(layers) // _EXPERT_LAYERS)]:
        x, ids, _ = layer.inputs
        frequencies = chance.uniform(1, 100, layer.count // 2).astype(np.float32)
        if stand_in:
            up, down = (_restacked(stack, stand_in) for stack in (layer.up, layer.down))
            gate = layer.gate and _restacked(layer.gate, stand_in)
            layer = replace(layer, gate=gate, up=up, down=down)
        route = replace(routes[ids], routing=Routing(ids.width))
        ops += [nodes.Rotation((), route.inputs, frequencies), route, _zeroing(x), layer]
    return _without_logits(ops)


def _products(program: Program) -> Iterator[Matrices]:
    for product in program.all(nodes.Matmul):
        tiles = [tile for matrix in product.matrices for tile in cut_into_tiles(matrix)]
        yield from (tiles[at : at + _TILES_AT_ONCE] for at in range(0, len(tiles), _TILES_AT_ONCE))
    for layer in program.all(nodes.Experts):
        top = layer.inputs[1].width
        yield [stack[0] for stack in layer.stacks[:-1]] * top
        yield [layer.down[0]] * top


def _restacked(stack: Stack, stand_in: Source) -> Stack:
    matrices = tuple(_moved(stack[id], stand_in) for id in range(len(stack)))
    return Stack(matrices, range(len(stack.rows)), is_transposed=stack.is_transposed)


def _moved(matrix: StoredTensor, stand_in: Source) -> StoredTensor:
    offset = matrix.offset % max(1, stand_in.size - matrix.nbytes) // _ALIGNMENT * _ALIGNMENT
    planes = tuple(_moved(plane, stand_in) for plane in matrix.planes)
    return replace(matrix, source=stand_in, offset=offset, planes=planes)


def _zeroing(tensor: Tensor) -> Op:
    return nodes.Scale((tensor,), (tensor,), 0)


def _without_logits(ops: list[Op]) -> Program:
    logits = Tensor(1, [], is_output=True)
    return Program((*ops, _zeroing(logits)), logits)
