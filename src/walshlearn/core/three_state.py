"""Three-state outputs.

An output `p` that can be undriven is two Boolean outputs: its value `p`, which is a don't-care
while it is undriven, and its enable `p.oe`. The name is the only link between them.
"""

from collections.abc import Sequence

ENABLE_SUFFIX = ".oe"


def find_enable_indices(output_names: Sequence[str]) -> dict[int, int]:
    """Map the index of each three-state output to the index of its enable."""
    indices = {name: index for index, name in enumerate(output_names)}
    return {
        index: indices[name + ENABLE_SUFFIX]
        for name, index in indices.items()
        if name + ENABLE_SUFFIX in indices and not name.endswith(ENABLE_SUFFIX)
    }


def list_pin_names(output_names: Sequence[str]) -> list[str]:
    """Return `output_names` without the enables."""
    enable_indices = set(find_enable_indices(output_names).values())
    return [name for index, name in enumerate(output_names) if index not in enable_indices]
