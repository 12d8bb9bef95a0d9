"""Plots. Each function draws on the given Matplotlib axes, or on new ones, and returns them."""

from walshlearn.plot.batches import best_by_batch
from walshlearn.plot.errors import error_by_h, error_by_queries, h_by_answer
from walshlearn.plot.levels import level_effects
from walshlearn.plot.search import search_tree
from walshlearn.plot.terms import influence, interactions, largest_terms, weight_by_degree

__all__ = [
    "best_by_batch",
    "error_by_h",
    "error_by_queries",
    "h_by_answer",
    "influence",
    "interactions",
    "largest_terms",
    "level_effects",
    "search_tree",
    "weight_by_degree",
]
