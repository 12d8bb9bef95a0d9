"""The report's plots, rendered as SVG images."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from walshlearn import plot
from walshlearn.model.base import AnyModel

PlotFunction = Callable[..., object]

_FIGURE_SIZE_INCHES = (5.4, 3.7)
_RC_PARAMS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "font.size": 9.5,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_TITLES_AND_CAPTIONS: dict[PlotFunction, tuple[str, str]] = {
    plot.largest_terms: (
        "Largest terms",
        "Coefficients, not effects: a term is the XOR of its inputs, as +1 for 0 and -1 for 1.",
    ),
    plot.level_effects: (
        "Level effects",
        "How far each level moves the output from its mean. Red raises it, and blue lowers it.",
    ),
    plot.influence: ("Influence of the inputs", "How much of the variance involves each input."),
    plot.weight_by_degree: (
        "Weight by degree",
        "Terms of one input act alone. The others are interactions.",
    ),
    plot.interactions: ("Interactions", "The darker a pair, the more the two act together."),
    plot.error_by_queries: (
        "Error against queries",
        "On fresh inputs, while learning and in the last tests.",
    ),
    plot.h_by_answer: (
        "h(x) by true answer",
        "The spectrum's sum in the tests. Where the two overlap, it is unsure.",
    ),
    plot.error_by_h: ("Error by h(x)", "Which tests the model got wrong."),
}


class RenderedFigure(NamedTuple):
    """A plot as a base64-encoded SVG image, with its title and caption."""

    title: str
    caption: str
    svg_base64: str


def render_figures(model: AnyModel, plot_functions: Iterable[PlotFunction]) -> list[RenderedFigure]:
    """Return one figure of `model` for each of `plot_functions`."""
    import matplotlib
    from matplotlib.figure import Figure

    figures = []
    # The browser renders the text, so ignore warnings about glyphs that Matplotlib lacks.
    with (
        matplotlib.rc_context(_RC_PARAMS),
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        for draw_plot in plot_functions:
            figure = Figure(_FIGURE_SIZE_INCHES, layout="constrained")
            draw_plot(model, ax=figure.subplots())
            buffer = io.BytesIO()
            figure.savefig(buffer, format="svg", metadata={"Date": None})
            title, caption = _TITLES_AND_CAPTIONS[draw_plot]
            figures.append(RenderedFigure(title, caption, b64encode(buffer.getvalue()).decode()))
    return figures
