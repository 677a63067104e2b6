"""What can be checked without Grafana. The scenario test runs the queries."""

from itertools import product

from tests.ops.dashboard import DASHBOARD, PANELS, QUERIES


def test_every_panel_has_a_description_and_a_unit():
    for panel in PANELS:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"], panel["title"]


def test_every_query_follows_the_model_selector():
    for query in QUERIES:
        assert query.count('{model="$model"') == query.count("streamwood_") + query.count("ALERTS"), query


def test_panels_fill_the_grid_without_overlap():
    places = [panel["gridPos"] for panel in DASHBOARD["panels"]]
    cells = [
        cell for at in places for cell in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert sorted(cells) == list(product(range(24), range(places[-1]["y"] + places[-1]["h"])))
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(places)
