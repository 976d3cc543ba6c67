"""The same job on a Ray cluster: Ray Data deals blocks of rows to one engine on each node."""

import logging
import os
import pickle
import socket
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ouzel.batch.executor import LocalExecutor, RowRequest
from ouzel.batch.fingerprint import fingerprint
from ouzel.batch.job import Job
from ouzel.batch.rows import Row
from ouzel.errors import ModelError, OuzelError, RequestError, one_line, quote
from ouzel.formats.source import expand_home
from ouzel.hub import locate
from ouzel.llm.config import EngineConfig
from ouzel.memory.costs import MOST_SEQUENCES
from ouzel.memory.limits import choose_threads
from ouzel.models import check_config
from ouzel.options import set_caller

# Only this machine has the input. It hands it over in rounds, which bounds its own memory.
_ROUND_ROWS, _ROUND_CHARACTERS = 10_000, 32 << 20
_BLOCKS_A_NODE = 2  # at least, so that a fast node can take over work from a slow one
_ATTEMPTS = 3  # the job fails after so many in a row that finish no request
_CONNECT_SECONDS = 10

_log = logging.getLogger("ouzel")


class RayExecutor:
    """Has the methods of `LocalExecutor`, and runs one of those on each node."""

    unfinished_tokens = 0  # a node reports only whole blocks

    def __init__(self, model: str, address: str) -> None:
        self._model = _anywhere(model)
        _connect(address)

    def fingerprint(self) -> str:
        """Each node finds the model on its own disk, or downloads it."""
        if len(found := set(_ask_each_node(_model_fingerprint, self._model))) > 1:
            raise ModelError(f"the nodes have different files for {self._model}; copy one")
        return str(found.pop())

    def start(self, job: Job, config: EngineConfig) -> None:
        nodes = _nodes()
        may_differ = config.device == "auto" and not config.keeps_cpu_bits
        if may_differ and len(set(map(_has_gpu, nodes))) > 1:
            raise RequestError(
                "only some nodes have a GPU, which rounds differently; give --device cpu, "
                "or start the others with --num-cpus 0"
            )
        cache = config.prompt_cache and str(expand_home(config.prompt_cache).absolute())
        mirror = tuple(map(_anywhere, config.mirror))
        self._job, self._config = job, replace(config, mirror=mirror, prompt_cache=cache)
        _log.info("nodes at work: %d", len(nodes))

    def run(
        self, rows: Iterable[Row], may_add: Callable[[], bool]
    ) -> Generator[RowRequest, None, None]:
        for waiting in _rounds(rows):
            attempts = 0
            while waiting:
                try:
                    for finished in self._attempt(list(waiting.values())):
                        if waiting.pop(finished.place, None):
                            attempts = 0
                            yield finished
                except ray.exceptions.RayError as error:  # a node is lost; Ray restarts actors
                    if (attempts := attempts + 1) == _ATTEMPTS:
                        message = f"the cluster keeps failing ({_cause(error)}); check its nodes"
                        raise OuzelError(message) from None
                    _log.warning("a node has failed (%s); going on", _cause(error))

    def close(self) -> None:
        ray.shutdown()

    def _attempt(self, rows: list[Row]) -> Iterator[RowRequest]:
        nodes = _nodes()
        size = min(MOST_SEQUENCES, -(-len(rows) // (_BLOCKS_A_NODE * len(nodes))))
        blocks = [{"rows": pickle.dumps(rows[at : at + size])} for at in range(0, len(rows), size)]
        places = cycle([_pinned(node) | _resources(node, self._config) for node in nodes])
        engines = min(len(nodes), len(blocks))
        answered = ray.data.from_items(blocks, override_num_blocks=len(blocks)).map(
            _NodeActor,
            fn_constructor_args=(self._model, self._job, self._config),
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


class _NodeActor:
    """One node's engine, in a Ray actor. An error goes back as data, which keeps it to one line."""

    def __init__(self, model: str, job: Job, config: EngineConfig) -> None:
        self._model, self._job, self._config = model, job, config

    def __call__(self, block: dict[str, Any]) -> dict[str, bytes]:
        outcome: list[RowRequest] | OuzelError
        try:
            outcome = list(self._executor.run(pickle.loads(block["rows"])))
        except OuzelError as error:
            outcome = OuzelError(f"on the node {ray.util.get_node_ip_address()}, {error}")
        return {"finished": pickle.dumps(outcome)}

    @cached_property
    def _executor(self) -> LocalExecutor:
        set_caller("command")
        own = ray.get_runtime_context().get_node_id()
        cores = next(node["Resources"]["CPU"] for node in _nodes() if node["NodeID"] == own)
        threads = self._config.threads or min(choose_threads(None), int(cores))
        executor = LocalExecutor(self._model, locate(self._model))
        executor.start(self._job, replace(self._config, threads=threads))
        return executor


def _connect(address: str) -> None:
    """Join the cluster. Ray would retry a wrong address for minutes, so it is checked first."""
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
    """Make a path absolute, since a node has another working folder. A model's id stays."""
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
            yield ray.get(reference)
        except ray.exceptions.RayError as error:
            if not isinstance(problem := getattr(error, "cause", None), OuzelError):
                problem = f"{_cause(error)}; install the same Ouzel there"
            raise OuzelError(f"on the node {node['NodeManagerAddress']}, {problem}") from None


def _has_gpu(node: dict[str, Any]) -> bool:
    return bool(node["Resources"].get("GPU", 0) >= 1)


def _pinned(node: dict[str, Any]) -> dict[str, Any]:
    """Ray's option to run on this node: two engines on one would take twice its budget."""
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)}


def _resources(node: dict[str, Any], config: EngineConfig) -> dict[str, int]:
    """Reserve all of a node's CPUs, so that a new engine there waits for the old one to end."""
    has_gpu = config.device != "cpu" and _has_gpu(node)
    return {"num_cpus": int(node["Resources"]["CPU"]), "num_gpus": int(has_gpu)}


def _model_fingerprint(model: str) -> str:
    return fingerprint(locate(model, check_config))


def _rounds(rows: Iterable[Row]) -> Iterator[dict[int, Row]]:
    """The rows in groups of a bounded size, each by its place."""
    waiting: dict[int, Row] = {}
    characters = 0
    for row in rows:
        waiting[row.place], characters = row, characters + row.characters
        if len(waiting) == _ROUND_ROWS or characters >= _ROUND_CHARACTERS:
            yield waiting
            waiting, characters = {}, 0
    yield waiting


def _cause(error: Exception) -> str:
    return one_line(str(error).strip().splitlines()[-1])
