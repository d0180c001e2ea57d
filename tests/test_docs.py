"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dfcm
import dfcm.io
import dfcm.report

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("deploy/**/*.md"))]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in PAGES
    if "deploy" not in page.relative_to(ROOT).parts
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", EXAMPLES)
@pytest.mark.slow
def test_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text(EXAMPLES[page], "utf-8")
    run = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


def docstrings():
    """Those with examples, among the public names. The site's build checks their sections."""
    modules = dfcm, dfcm.metrics, dfcm.plot, dfcm.io, dfcm.report
    items = [getattr(module, name) for module in modules for name in module.__all__]
    return [item for item in items if callable(item) and ">>>" in item.__doc__]


@pytest.mark.parametrize("item", docstrings())
def test_a_docstrings_example_runs(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = doctest.DocTestFinder(recurse=False).find(item, globs={})
    assert not doctest.DocTestRunner().run(example).failed


def test_every_estimator_and_main_function_has_an_example():
    names = {*dfcm.__all__} - {"ClusteringWarning", "metrics", "plot"}
    assert {getattr(dfcm, name) for name in names} <= {*docstrings()}


def test_links():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                assert anchor in [title.lower().replace(" ", "-") for title in titles], (
                    page,
                    anchor,
                )
