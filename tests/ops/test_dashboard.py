"""What can be checked without Grafana. The scenario test runs the queries that need neither a join nor HTTP."""

import json
import subprocess
from itertools import product

from ops.stack.local import PROMETHEUS_REMEDY
from streamwood.ensemble import Ensemble
from streamwood.records.review_budget import ReviewBudget
from streamwood.settings import ModelSettings
from tests.ops.dashboard import DASHBOARD, OPTIONAL_QUERIES, PANELS, QUERIES
from tests.tools import require
from tests.worker.observability.joins import busy_join


def test_every_panel_has_a_description_and_a_unit():
    for panel in PANELS:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"], panel["title"]


def test_every_query_follows_the_model_selector():
    for query in QUERIES:
        selected = query.replace("$challenger", "$model").count('{model="$model"')
        assert selected == query.count("streamwood_") + query.count("ALERTS"), query


def test_panels_fill_the_grid_without_overlap():
    places = [panel["gridPos"] for panel in DASHBOARD["panels"]]
    cells = [
        cell for at in places for cell in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert sorted(cells) == list(product(range(24), range(places[-1]["y"] + places[-1]["h"])))
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(places)


def test_a_join_and_http_fill_their_panels_and_the_join_takes_the_first_row(tmp_path):
    require("promtool", PROMETHEUS_REMEDY)
    metrics = busy_join(priced=True)[0]
    metrics.http().replied(200, 0.002)
    budgeted = Ensemble(ModelSettings(target="y", task="classification", trees=1, budget=0.1))
    budgeted.learn([{"x": n % 2, "y": n % 2 == 1} for n in range(50)])
    predictor = metrics.predictor()
    predictor.note(budgeted.answers([{"x": 1}] * 50, budget=ReviewBudget()), budgeted)
    predictor.answered(["ok"] * 50, 0.01)
    exported = [each for family in metrics.collect() for each in family.samples]
    series = {'streamwood_accuracy{model="m", view="served"}': 0.5}
    for each in exported:
        labels = ", ".join(f'{name}="{text}"' for name, text in each.labels.items())
        series[f"{each.name}{{{labels}}}"] = each.value

    def finds_one(query, labels="{}"):
        query = query.replace("$model", "m").replace("$__rate_interval", "4m")
        return {"expr": query, "eval_time": "2m", "exp_samples": [{"labels": labels, "value": 1}]}

    checks = [finds_one(f"group(({query}) > -Inf)") for query in OPTIONAL_QUERIES]
    checks.append(finds_one(f"group by (view) ({PANELS[0]['targets'][0]['expr']})", '{view="answered"}'))
    inputs = [{"series": name, "values": f"0 0 {value}"} for name, value in series.items()]
    file = tmp_path / "test.yml"
    file.write_text(json.dumps({"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}]}))
    done = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
