import numpy as np
import pytest

from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.models import record_model
from tests.families import FAMILIES, folders


@pytest.fixture(scope="module", params=["gemma4-moe", "qwen3_5-moe", "deepseek_v3"])
def program(request, tmp_path_factory):
    folder = folders.write_published(tmp_path_factory.mktemp("model"), FAMILIES[request.param])
    return record_model(open_checkpoint(folder)).program


def test_a_shared_mlp_runs_between_a_route_and_its_experts(program):
    layers = list(zip(program.all(nodes.Route), program.all(nodes.Experts), strict=True))
    assert layers
    for route, experts in layers:
        between = program.ops[program.ops.index(route) : program.ops.index(experts)]
        products = [op for op in between if isinstance(op, nodes.Matmul)]
        assert "down_proj" in products[-1].matrices[0].name


def test_every_layer_but_the_first_is_prefetched_with_its_own_router_and_norm(program):
    makers = {tensor: op for op in program.ops for tensor in op.outputs}
    routes = program.all(nodes.Route)
    prefetches = program.all(nodes.Prefetch)
    assert [prefetch.route for prefetch in prefetches] == routes[1:]
    for layer, prefetch in enumerate(prefetches, 1):
        assert prefetch.router == makers[routes[layer].inputs[0]].matrices[0]
        assert prefetch.router.shape[0] == routes[layer].inputs[0].width
        norm = makers[makers[routes[layer].inputs[0]].inputs[0]]
        np.testing.assert_array_equal(prefetch.norm.weight, norm.weight)
        places = map(program.ops.index, (routes[layer - 1], prefetch, routes[layer]))
        assert next(places) < next(places) < next(places)
