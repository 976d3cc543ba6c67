"""The manual's recipe for a cluster. No Ray is started, and no address is asked."""

import os
import re
import subprocess
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import pytest


def test_the_recipe_keeps_ray_from_asking_the_clouds(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    usage = import_module("ray._common.usage.usage_lib")  # if Ray moves it, the test must fail
    monkeypatch.setattr(usage, "get_cloud_from_metadata_requests", asking := Mock())
    manual = (Path(__file__).parents[2] / "docs/batch.md").read_text()
    before_start = re.search(r"(?s)pip install '\.\[ray\]'.*?\n(.*?)ray start --head", manual)[1]
    script = "ray() { :; }\n" + before_start
    subprocess.run(["sh", "-ec", script], env=os.environ | {"HOME": str(tmp_path)}, check=True)

    usage.get_cluster_config_to_report(str(tmp_path / "ray_bootstrap_config.yaml"))
    assert not asking.called
    usage.get_cluster_config_to_report(str(tmp_path / "absent.yaml"))
    assert asking.called  # so this is still where Ray decides
