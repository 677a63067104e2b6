"""The Grafana dashboard, as the tests read it."""

import json
import re

from ops.compose_file import COMPOSE_FILE

_OPTIONAL_METRICS = (
    r"streamwood_(event|label|entit|join|source|confusion|precision|recall|http|flagged|budget|served_thr|cost)"
)
DASHBOARD = json.loads((COMPOSE_FILE.parent / "ops/grafana/dashboards/streamwood.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
QUERIES += [annotation["expr"] for annotation in DASHBOARD["annotations"]["list"]]
# These have data only with label_wait, http_port, a budget or costs.
OPTIONAL_QUERIES = [query for query in QUERIES if re.search(_OPTIONAL_METRICS, query)]
