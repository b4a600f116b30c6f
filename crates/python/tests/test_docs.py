"""The examples of the manual."""

import re
from pathlib import Path

import dask


def test_the_examples_of_the_python_page_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 3
    monkeypatch.chdir(tmp_path)
    with dask.config.set(scheduler="threads"):
        exec("\n".join(examples), {})
