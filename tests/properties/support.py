"""Seeded examples, and small edits to valid JSON. EXAMPLES_TIMES=30 makes a longer search."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

ABSENT = object()
AWKWARD = [
    *(None, True, False, 0, 1, -1, 2, 1.0, 1.5, 2**63, 10**400),
    *("", " ", "\x00", "\ud800", "a\r\nb", "é\U0001f600", "x" * 600),
    *([], {}, [[]], [None], {"": None}, {"\ud800": "\ud800"}),
]
values = st.sampled_from(AWKWARD) | st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


def examples(count):
    return settings(
        max_examples=count * int(os.environ.get("EXAMPLES_TIMES", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def edited(draw, original, replacements=values, new_keys=(), most=2):
    """The original, with a few members at any depth replaced, removed or added."""
    root = copy.deepcopy(original)
    for _ in range(draw(st.integers(0, most))):
        places = [*_places(root), *((root, key) for key in new_keys)]
        if not places:
            break
        parent, key = places[draw(st.integers(0, len(places) - 1))]
        if (value := draw(replacements | st.just(ABSENT))) is not ABSENT:
            parent[key] = copy.deepcopy(value)
        elif isinstance(parent, list) or key in parent:
            del parent[key]
    return root


@st.composite
def mangled(draw, text, pieces):
    """The text, with one short stretch replaced."""
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(pieces) + text[start + draw(st.integers(0, 3)) :]
