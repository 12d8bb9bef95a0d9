"""The manual's examples run, and its links resolve."""

import re

import pytest

from tests.pages import PAGES, ROOT, run_examples

SLOW_PAGES = {"copy-a-controller.md", "explain-a-model.md", "study-a-function.md"}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=pytest.mark.slow) if page.name in SLOW_PAGES else page
        for page in PAGES
    ],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path):
    run_examples(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"`([\w/]+/\w+\.py)`", page.read_text(encoding="utf-8"))
    roots = ROOT, ROOT / "src/walshlearn", ROOT / "src/walshlearn/spectral"
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
