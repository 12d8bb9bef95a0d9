"""The `groups` argument: features that are kept or replaced together."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.core import ports
from walshlearn.utils.errors import InputError

type Groups = Mapping[Any, Any] | Iterable[Iterable[str | int]]


def parse_groups(
    groups: Groups | None, feature_names: Sequence[str]
) -> tuple[tuple[str, ...], IntArray]:
    """Return the name of each group, and the group index of each feature.

    Args:
        groups: A mapping from a name to features, or a list of lists of features. A feature is a
            column's name or index. Each feature in no group forms its own, after the given ones.
        feature_names: The distinct names of the columns.

    Raises:
        InputError: If a group is empty, or a feature is unknown or is listed twice.
    """
    group_indices = np.full(len(feature_names), -1)
    names: list[str] = []
    for name, members in _list_groups(groups):
        columns = [_get_column_index(member, feature_names) for member in members]
        if not columns:
            raise InputError("groups must not contain an empty group")
        for column in columns:
            if group_indices[column] >= 0:
                raise InputError(f"groups lists the feature {feature_names[column]!r} twice")
            group_indices[column] = len(names)
        names.append(name or " + ".join(feature_names[column] for column in columns))
    ungrouped = np.flatnonzero(group_indices < 0)
    group_indices[ungrouped] = len(names) + np.arange(len(ungrouped))
    names += [feature_names[column] for column in ungrouped.tolist()]
    return ports.deduplicate_names(names), group_indices


def _list_groups(groups: Groups | None) -> list[tuple[str | None, Iterable[Any]]]:
    if groups is None:
        return []
    if isinstance(groups, Mapping):
        return [
            (str(name), members if _is_collection(members) else [members])
            for name, members in groups.items()
        ]
    if _is_collection(groups) and all(map(_is_collection, member_lists := list(groups))):
        return [(None, members) for members in member_lists]
    raise InputError(
        f"groups must be a dict from names to lists of features, or a list of lists, not {groups!r}"
    )


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _get_column_index(feature: Any, feature_names: Sequence[str]) -> int:
    if isinstance(feature, bool) or not isinstance(feature, str | Integral):
        raise InputError(f"a feature in groups must be a name or an index, not {feature!r}")
    key = feature if isinstance(feature, str) else int(feature)
    try:
        return ports.get_port_index(feature_names, key, "feature")
    except LookupError as error:
        raise InputError(f"in groups, {error.args[0]}") from None
