"""Reports in a real browser, and the plots that they contain."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import walshlearn as wl
from tests.support import ROOT, require_dependency, sample_inputs
from tests.test_cli import enter_working_directory, run_cli  # noqa: F401
from walshlearn.utils import formatting, markup

UNSAFE_NAMES = ["<script>", "</td><img src=x onerror=alert(1)>", r"$\frac{$", "温度", "a" * 300]


def create_axes():
    return Figure().subplots()


def evaluate_controller(x):
    return np.column_stack(
        [x[:, 0] & x[:, 1], x[:, 2:12].all(axis=1), np.sin(x @ np.arange(30.0) ** 1.5) > 0]
    )


evaluate_controller.output_names = ["<script>alert(1)</script>", "rare", "chaos"]


@pytest.fixture(scope="module")
def model():
    return wl.learn(
        evaluate_controller,
        30,
        budget=3000,
        names=UNSAFE_NAMES + [f"in{index}" for index in range(25)],
    )


@pytest.fixture(scope="module")
def browser():
    require_dependency(chromium := shutil.which("chromium"), "chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """Yield a function that opens a report. Fail on any console message, dialog or request."""
    page = browser.new_page()
    events = []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda payload: events.append(str(payload)))

    def record_request(request):
        if not (request.is_navigation_request() or request.url.startswith("data:")):
            events.append(request.url)

    page.on("request", record_request)

    def open_page(path):
        page.goto(path.resolve().as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield open_page
    page.close()
    assert not events


def test_a_report_sorts_its_outputs_and_shows_names_as_text(model, open_report, tmp_path):
    model.save("m.json")
    run_cli("report m.json -o r.html")
    page = open_report(tmp_path / "r.html")

    def read_column(number):
        return page.locator(f"#outputs td:nth-child({number})").all_inner_texts()

    assert "outputs have no known error" in page.inner_text(".verdict strong")
    assert read_column(1)[0] == "chaos"
    page.click("#outputs th:text-is('output')")
    assert read_column(1) == ["<script>alert(1)</script>", "chaos", "rare"]
    for descending in (True, False):
        page.click("#outputs th:text-is('inputs')")
        assert read_column(4) == sorted(read_column(4), key=int, reverse=descending)
    run_cli("report m.json --output 0 -o one.html")
    page = open_report(tmp_path / "one.html")
    assert set(UNSAFE_NAMES[:2]) <= set(page.locator("td").all_inner_texts())
    assert page.locator("script").count() == 1
    assert page.locator("img").count() == 6


@pytest.mark.parametrize(
    "create_model",
    [
        lambda: wl.load(ROOT / "tests/data/model-v1.json"),
        lambda: wl.learn(lambda x: np.zeros(len(x)), 0),
        lambda: wl.learn(lambda x: x[:, 0] + 0.5, 30, budget=1),
        lambda: wl.fit(x := sample_inputs(300, 9), np.exp(x.sum(axis=1))),
    ],
    ids=["an old file", "no inputs", "one query", "fitted"],
)
def test_every_kind_of_model_has_a_report(create_model, open_report, tmp_path):
    wl.write_report(model := create_model(), "r.html")
    assert "Cost" in open_report(tmp_path / "r.html").inner_text(".verdict")
    assert "<table>" in model._repr_html_()


@pytest.mark.slow
def test_a_report_on_1200_outputs_stays_small(model, tmp_path):
    outputs = tuple(replace(model.outputs[index % 3], name=f"out{index}") for index in range(1200))
    wl.write_report(replace(model, outputs=outputs), "r.html")
    assert (tmp_path / "r.html").stat().st_size < 2_000_000


def test_plots_show_the_values_of_the_spectrum(model, tmp_path):
    model.save("m.json")
    conjunction = wl.load("m.json")[0]
    bars = wl.plot.largest_terms(conjunction, ax=create_axes()).patches
    assert [bar.get_width() for bar in bars] == [0.5, 0.5, -0.5]
    bars = wl.plot.weight_by_degree(conjunction, ax=create_axes()).patches
    assert [bar.get_height() for bar in bars] == pytest.approx([200 / 3, 100 / 3])
    bars = wl.plot.influence(conjunction.spectrum, ax=create_axes()).patches
    assert [bar.get_width() for bar in bars] == pytest.approx([100 / 3] * 4)
    mesh = wl.plot.interactions(conjunction, ax=create_axes()).collections[0]
    assert mesh.get_array()[0, 1] == pytest.approx(100 / 3)
    error_patch = wl.plot.h_by_answer(model["chaos"], ax=create_axes()).patches[2]
    assert error_patch.get_data().values.sum() == pytest.approx(100 * model["chaos"].error.estimate)
    assert wl.load("m.json").history == model.history
    final_marker = wl.plot.error_by_queries(model, ax=create_axes()).lines[-1]
    assert final_marker.get_xdata() == [model.queries]
    assert "<script>" not in conjunction._repr_html_() + conjunction.spectrum._repr_html_()


def test_html_escapes_markup_and_control_characters():
    text = "<i>\x1b\u202e\udc80"
    escaped = r"&lt;i&gt;\x1b\u202e\udc80"
    assert markup.render_summary([text, ""], ()).strip() == f"<p>{escaped}</p>"
    assert markup.render_summary((), [[text], [text]]).count(escaped) == 2


def test_text_tables_do_not_parse_numbers():
    lines = formatting.format_table(["value", "name"], [["+1.50", "007"], ["1e3", "\n"]], "><")
    assert lines == ["value  name", "+1.50  007", r"  1e3  \n"]
