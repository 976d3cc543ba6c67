"""`ouzel batch`: a file of requests to a file of results. Only `cluster` imports Ray."""

from ouzel.batch.arithmetic import Keeper
from ouzel.batch.job import Job
from ouzel.batch.migration import migrate
from ouzel.batch.results import Results
from ouzel.batch.running import Crew, Local, survey, work
from ouzel.batch.source import Input
from ouzel.batch.tally import Tally
from ouzel.batch.template import Template

__all__ = [
    "Crew", "Input", "Job", "Keeper", "Local", "Results", "Tally", "Template", "migrate", "survey",
    "work",
]  # fmt: skip
