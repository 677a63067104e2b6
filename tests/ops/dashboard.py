"""The Grafana dashboard, as the tests read it."""

import json

from ops.compose_file import COMPOSE_FILE

DASHBOARD = json.loads((COMPOSE_FILE.parent / "ops/grafana/dashboards/streamwood.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
QUERIES += [annotation["expr"] for annotation in DASHBOARD["annotations"]["list"]]
