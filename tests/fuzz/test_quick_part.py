"""A few seeds on each route. `python -m tests.fuzz` runs any number."""

import pytest

from tests.fuzz.cases import generate
from tests.fuzz.families import WEIGHTS
from tests.fuzz.placement import expected_on_ai_core
from tests.fuzz.routes import ROUTES
from tests.fuzz.verdict import RIGHT, judge

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def holds(case, route, folder):
    verdict, detail = judge(case, route, folder)
    assert verdict == RIGHT, f"{case}: {detail}"


@pytest.mark.parametrize("family", WEIGHTS, ids=lambda family: family.__name__)
def test_each_family_alone_and_with_others_behind_it(family, tmp_path):
    first = 2 * list(WEIGHTS).index(family)
    for seed in (first, first + 1):
        holds(generate(seed, [family]), "plain", tmp_path)


@pytest.mark.parametrize("route", sorted(ROUTES.keys() - {"plain"}))
def test_each_route(route, tmp_path_factory):
    first = 100 * list(ROUTES).index(route)
    cases = [generate(seed, doubles=route == "double") for seed in range(first, first + 8)]
    assert route in ("double", "dynamic") or any(expected_on_ai_core(case, route) for case in cases)
    for case in cases:
        holds(case, route, tmp_path_factory.mktemp(route))
