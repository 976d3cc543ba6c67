"""`ouzel batch`: a file of requests to a file of results. Only `cluster` imports Ray."""

from ouzel.batch.arithmetic import BackendPin
from ouzel.batch.job import Job
from ouzel.batch.migration import migrate
from ouzel.batch.progress import JobProgress
from ouzel.batch.results import Results
from ouzel.batch.running import Executor, LocalExecutor, dry_run, work
from ouzel.batch.source import Input
from ouzel.batch.template import Template

__all__ = [
    "BackendPin",
    "Executor",
    "Input",
    "Job",
    "JobProgress",
    "LocalExecutor",
    "Results",
    "Template",
    "dry_run",
    "migrate",
    "work",
]  # fmt: skip
