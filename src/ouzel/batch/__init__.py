"""`ouzel batch`: a file of requests to a file of results. Only `cluster` imports Ray."""

from ouzel.batch.job import Job
from ouzel.batch.results import Results
from ouzel.batch.running import Crew, Local, survey, work
from ouzel.batch.source import Input
from ouzel.batch.tally import Tally
from ouzel.batch.template import Template

__all__ = ["Crew", "Input", "Job", "Local", "Results", "Tally", "Template", "survey", "work"]
