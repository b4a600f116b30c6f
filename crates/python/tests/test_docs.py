"""The examples of the manual."""

import re
from pathlib import Path

import dask
import pytest


@pytest.mark.parametrize(("name", "count"), [("README.md", 1), ("docs/python.md", 3)])
def test_the_examples_of_a_page_run(tmp_path, monkeypatch, name, count):
    page = (Path(__file__).parents[3] / name).read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == count
    monkeypatch.chdir(tmp_path)
    with dask.config.set(scheduler="threads"):
        exec("\n".join(examples), {})
