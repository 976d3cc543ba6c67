"""The same job on a Ray cluster: Ray Data deals blocks of rows to one engine on each node."""

import logging
import os
import pickle
import socket
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ouzel.batch.arithmetic import Arithmetic, usable_kernels
from ouzel.batch.fingerprint import fingerprint
from ouzel.batch.job import Job
from ouzel.batch.rows import Row
from ouzel.batch.worker import Finished, Worker
from ouzel.errors import ModelError, OuzelError, RequestError, one_line, quote
from ouzel.formats.source import expand_home
from ouzel.hub import locate
from ouzel.hub.naming import public_name
from ouzel.llm.config import EngineConfig
from ouzel.memory.costs import MOST_SEQUENCES
from ouzel.memory.limits import choose_threads
from ouzel.models import check_config
from ouzel.options import set_caller

# Only this machine has the input. It hands it over in rounds, which bounds its own memory.
_ROUND_ROWS, _ROUND_CHARACTERS = 10_000, 32 << 20
_BLOCKS_A_NODE = 2  # at least, so that a fast node can take from a slow one
_ATTEMPTS = 3  # in a row that finish nothing
_CONNECT_SECONDS = 10

_log = logging.getLogger("ouzel")


class _Order(NamedTuple):
    """What every node is told."""

    model: str
    config: EngineConfig
    job: Job
    arithmetic: Arithmetic


class RayExecutor:
    unfinished_tokens = 0  # a node reports only whole blocks

    def __init__(self, address: str, model: str, config: EngineConfig) -> None:
        cache = config.prompt_cache and str(expand_home(config.prompt_cache).absolute())
        mirror = tuple(map(_anywhere, config.mirror))
        self._model, self._config = (
            _anywhere(model),
            replace(config, mirror=mirror, prompt_cache=cache),
        )
        _connect(address)

    def fingerprint(self) -> str:
        """Each node finds the model on its own disk, or downloads it."""
        if len(found := set(_ask_each_node(_find_model, self._model))) > 1:
            raise ModelError(f"the nodes have different files for {self._model}; copy one")
        return str(found.pop())

    def usable_kernels(self) -> list[str]:
        first, *others = _ask_each_node(usable_kernels)
        if not (common := [name for name in first if all(name in own for own in others)]):
            raise OuzelError("the nodes have no kernels in common; give them one OUZEL_KERNELS")
        return common

    def start(self, job: Job, arithmetic: Arithmetic) -> None:
        nodes = _nodes()
        if arithmetic.device == "auto" and len(set(map(_has_gpu, nodes))) > 1:
            raise RequestError(
                "only some nodes have a GPU, which rounds differently; give --device cpu, "
                "or start the others with --num-cpus 0"
            )
        self._order = _Order(self._model, self._config, job, arithmetic)
        _log.info("nodes at work: %d, with the CPU kernels %s", len(nodes), arithmetic.kernels)

    def run(
        self, rows: Iterable[tuple[int, Row]], may_add: Callable[[], bool]
    ) -> Generator[Finished, None, None]:
        for waiting in _rounds(rows):
            attempts = 0
            while waiting:
                try:
                    for finished in self._attempt(list(waiting.items())):
                        if waiting.pop(finished.place, None):
                            attempts = 0
                            yield finished
                except ray.exceptions.RayError as error:  # Ray itself replaces a process
                    if (attempts := attempts + 1) == _ATTEMPTS:
                        message = f"the cluster keeps failing ({_cause(error)}); check its nodes"
                        raise OuzelError(message) from None
                    _log.warning("a node has failed (%s); going on", _cause(error))

    def close(self) -> None:
        ray.shutdown()

    def _attempt(self, rows: list[tuple[int, Row]]) -> Iterator[Finished]:
        nodes = _nodes()
        size = min(MOST_SEQUENCES, -(-len(rows) // (_BLOCKS_A_NODE * len(nodes))))
        blocks = [{"rows": pickle.dumps(rows[at : at + size])} for at in range(0, len(rows), size)]
        places = cycle([_pinned(node) | _resources(node, self._order) for node in nodes])
        engines = min(len(nodes), len(blocks))
        answered = ray.data.from_items(blocks, override_num_blocks=len(blocks)).map(
            _Node,
            fn_constructor_args=(self._order,),
            compute=ray.data.ActorPoolStrategy(size=engines, max_tasks_in_flight_per_actor=1),
            num_cpus=1,
            max_restarts=_ATTEMPTS,
            max_task_retries=_ATTEMPTS,
            ray_remote_args_fn=lambda: next(places),
        )
        for batch in answered.iter_batches(batch_size=None, prefetch_batches=0):
            for outcome in map(pickle.loads, batch["finished"]):
                if isinstance(outcome, OuzelError):
                    raise outcome
                yield from outcome


class _Node:
    """In a worker of Ray. An error goes back as data, which keeps it to one line."""

    def __init__(self, order: _Order) -> None:
        self._order = order
        self._worker: Worker | None = None

    def __call__(self, block: dict[str, Any]) -> dict[str, bytes]:
        outcome: list[Finished] | OuzelError
        try:
            self._worker = self._worker or self._open()
            outcome = list(self._worker.run(pickle.loads(block["rows"])))
        except OuzelError as error:
            outcome = OuzelError(f"on the node {ray.util.get_node_ip_address()}, {error}")
        return {"finished": pickle.dumps(outcome)}

    def _open(self) -> Worker:
        set_caller("command")
        model, config, job, arithmetic = self._order
        own = ray.get_runtime_context().get_node_id()
        cores = next(node["Resources"]["CPU"] for node in _nodes() if node["NodeID"] == own)
        path = locate(model)
        if config.threads is None:
            config = replace(config, threads=min(choose_threads(None), int(cores)))
        return Worker(path, public_name(model, path), config, job, arithmetic)


def _connect(address: str) -> None:
    """Ray would try a wrong address for minutes, and start a cluster of its own for some."""
    if address != "auto":
        try:
            parts = urlsplit(f"//{address}")
            if not (parts.hostname and parts.port) or parts.path:
                raise ValueError
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
        except ValueError:
            raise RequestError(f"--ray must be HOST:PORT or auto, not {quote(address)}") from None
        except OSError as error:
            cause = error.strerror or "no answer"
            raise OuzelError(f"cannot reach {address} ({cause}); run `ray start --head`") from None
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    # Nothing else gives each actor a node of its own, so pyproject.toml keeps to a Ray that has it.
    warnings.filterwarnings("ignore", "`ray_remote_args")
    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except ray.exceptions.AuthenticationError:
        remedy = "copy ~/.ray/auth_token from its first node to this one"
        raise OuzelError(f"{address} does not accept this machine's token; {remedy}") from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        remedy = "run this on a node of the cluster, with the same Python and Ray"
        raise OuzelError(f"cannot join {address} ({one_line(error)}); {remedy}") from None
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def _anywhere(name: str) -> str:
    """A worker has another working folder."""
    return str(Path(name).absolute()) if Path(name).exists() else name


def _nodes() -> list[dict[str, Any]]:
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    if not nodes:
        raise OuzelError("no node of the cluster has a CPU; add one with `ray start --address`")
    return nodes


def _ask_each_node(question: Callable[..., Any], *arguments: object) -> Iterator[Any]:
    nodes, task = _nodes(), ray.remote(question)
    asked = [task.options(num_cpus=0, **_pinned(node)).remote(*arguments) for node in nodes]
    for node, reference in zip(nodes, asked, strict=True):
        try:
            answer = ray.get(reference)
        except ray.exceptions.RayError as error:
            answer = OuzelError(f"{_cause(error)}; install the same Ouzel there")
        if isinstance(answer, OuzelError):
            raise OuzelError(f"on the node {node['NodeManagerAddress']}, {answer}")
        yield answer


def _has_gpu(node: dict[str, Any]) -> bool:
    return bool(node["Resources"].get("GPU", 0) >= 1)


def _pinned(node: dict[str, Any]) -> dict[str, Any]:
    """Two engines on one node would take twice its budget."""
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)}


def _resources(node: dict[str, Any], order: _Order) -> dict[str, int]:
    """All its CPUs, so that an engine starts only once the one before it has ended."""
    has_gpu = order.arithmetic.device != "cpu" and _has_gpu(node)
    return {"num_cpus": int(node["Resources"]["CPU"]), "num_gpus": int(has_gpu)}


def _find_model(model: str) -> str | OuzelError:
    try:
        return fingerprint(locate(model, check_config))
    except OuzelError as error:
        return error


def _rounds(rows: Iterable[tuple[int, Row]]) -> Iterator[dict[int, Row]]:
    waiting: dict[int, Row] = {}
    characters = 0
    for place, row in rows:
        waiting[place], characters = row, characters + row.characters
        if len(waiting) == _ROUND_ROWS or characters >= _ROUND_CHARACTERS:
            yield waiting
            waiting, characters = {}, 0
    yield waiting


def _cause(error: Exception) -> str:
    return one_line(str(error).strip().splitlines()[-1])
