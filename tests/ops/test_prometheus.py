import re
import subprocess

import pytest
import yaml

from ops.compose_file import worker_services
from ops.stack.local import PROMETHEUS_CONFIG, PROMETHEUS_REMEDY
from streamwood_worker.observability.catalog import CATALOG, PREFIX
from tests.tools import require

RULES = PROMETHEUS_CONFIG.with_name("alerts.yml")
RULE_TESTS = PROMETHEUS_CONFIG.with_name("alerts.test.yml")
ALERTS = {rule["alert"]: rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]}


@pytest.mark.parametrize("arguments", [("check", "config", PROMETHEUS_CONFIG), ("test", "rules", RULE_TESTS)])
def test_promtool_passes(arguments):
    require("promtool", PROMETHEUS_REMEDY)
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_shown_both_silent_and_firing():
    checks = [check for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for check in test["alert_rule_test"]]
    shown = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert shown == {(name, firing) for name in ALERTS for firing in (False, True)}


def test_every_alert_links_to_its_own_runbook_entry(pytestconfig):
    runbook = (pytestconfig.rootpath / "docs" / "runbook.md").read_text()
    assert re.findall(r"^## (Streamwood\w+)$", runbook, re.MULTILINE) == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


def test_alerts_use_only_metrics_that_exist():
    assert set(re.findall(rf"{PREFIX}(\w+)", RULES.read_text())) <= {metric.name for metric in CATALOG}


def test_prometheus_discovers_every_worker_service():
    (job,) = yaml.safe_load(PROMETHEUS_CONFIG.read_text())["scrape_configs"]
    assert job["dns_sd_configs"][0]["names"] == list(worker_services())
