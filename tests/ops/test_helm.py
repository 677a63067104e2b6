"""The chart, in a real API server. No pod runs there, so the settings are checked by the code that reads them."""

import json
import os
import subprocess

import pytest
import yaml

from ops import kubernetes
from ops.loopback import MissingToolError
from ops.rig.process import ROOT, wait_for
from streamwood_worker.config.load import load_settings
from streamwood_worker.config.settings import WorkerSettings
from tests.docs.pages import blocks
from tests.tools import lacking, self_signed

pytestmark = pytest.mark.long  # nothing here depends on the kernels, or on our dependencies' versions

CHART = ROOT / "ops/helm/streamwood"
MANUALS = yaml.safe_load(blocks("deployment.md", "yaml")[0])
EVERYTHING = {
    "settings": MANUALS["settings"] | {"trees": 60, "max_features": 4, "tables": {"shops": {"key": "shop"}}},
    "workers": [
        {"name": "predict", "roles": ["predict"], "replicas": 3},
        {"name": "train", "roles": ["train", "monitor"], "replicas": 1, "resources": {"limits": {"memory": "1Gi"}}},
    ],
    "secretFolders": ["kafka-ca"],
    "cache": {"storageClass": "ssd"},
    "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True, "labels": {"release": "prometheus"}},
}


@pytest.fixture
def helm(tmp_path):
    try:
        program, *_ = map(kubernetes.program, ("helm", "etcd", "kube-apiserver"))
    except MissingToolError as error:
        lacking(str(error))

    def run(*arguments, values=(MANUALS,), fails=False):
        files = [tmp_path / f"values-{place}.json" for place in range(len(values))]
        for file, own in zip(files, values, strict=True):
            file.write_text(json.dumps(own))
        line = [program, *arguments, *(f"--values={file}" for file in files)]
        own_home = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}
        done = subprocess.run(line, capture_output=True, text=True, env=own_home, timeout=120)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stderr

    return run


def add_operators_kind(server, kind):
    """The Prometheus Operator's own schemas are not at hand, so these take any content."""
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": anything}]
    spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": names, "versions": versions}
    definition = {"metadata": {"name": f"{names['plural']}.monitoring.coreos.com"}, "spec": spec}
    assert server.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)[0] == 201

    def is_listed():
        return kind in str(server.call("GET", "/apis/monitoring.coreos.com/v1")[1])

    wait_for(is_listed, kind)


def test_it_passes_lint(helm):
    helm("lint", "--strict", CHART)
    helm("lint", "--strict", CHART, values=[MANUALS, EVERYTHING])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": None}, "Give settings.target"),
        ({"kafka": {"sasl.password": "hunter2"}}, "holds a secret"),
        ({"schema_registry": {"basic.auth.user.info": "a:hunter2"}}, "holds a secret"),
        ({"http_token": "hunter2"}, "holds a secret"),
    ],
)
def test_it_refuses_missing_settings_and_secrets_in_clear(helm, settings, message):
    error = helm("template", CHART, values=[MANUALS, {"settings": settings}], fails=True)
    assert message in error and "hunter2" not in error


def test_an_api_server_takes_it_and_would_admit_its_pods_as_restricted(helm, tmp_path):
    with kubernetes.api_server(tmp_path, *self_signed(tmp_path)) as server:
        (tmp_path / "kubeconfig").write_text(json.dumps(server.kubeconfig))
        strict = {"name": "models", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        assert server.call("POST", "/api/v1/namespaces", {"metadata": strict})[0] == 201
        for kind in ("ServiceMonitor", "PrometheusRule"):
            add_operators_kind(server, kind)

        def listed(group, kind):
            found = server.call("GET", f"/{group}/namespaces/models/{kind}")[1]["items"]
            return {own["metadata"]["name"]: own for own in found}

        def admits(spec):
            pod = {"metadata": {"name": "trial"}, "spec": spec}
            return server.call("POST", "/api/v1/namespaces/models/pods?dryRun=All", pod)[0] == 201

        helm("install", "fraud", CHART, "--namespace=models")
        (first,) = listed("apis/apps/v1", "deployments").values()
        assert admits(pod := first["spec"]["template"]["spec"]) and not admits(pod | {"securityContext": {}})

        helm("upgrade", "fraud", CHART, "--namespace=models", values=[MANUALS, EVERYTHING])
        pods = {name: own["spec"]["template"] for name, own in listed("apis/apps/v1", "deployments").items()}
        assert (
            pods.keys() == listed("apis/policy/v1", "poddisruptionbudgets").keys() == {"fraud-predict", "fraud-train"}
        )
        assert all(admits(own["spec"]) for own in pods.values())
        services, maps = listed("api/v1", "services"), listed("api/v1", "configmaps")
        (rules,) = listed("apis/monitoring.coreos.com/v1", "prometheusrules").values()
        (monitor,) = listed("apis/monitoring.coreos.com/v1", "servicemonitors").values()

    def selects(selector, own):
        return selector.items() <= own["metadata"]["labels"].items()

    behind = {
        name: [own for own in pods if selects(each["spec"]["selector"], pods[own])] for name, each in services.items()
    }
    assert behind == {"fraud": ["fraud-predict"], "fraud-metrics": ["fraud-predict", "fraud-train"]}
    assert [name for name in services if selects(monitor["spec"]["selector"]["matchLabels"], services[name])] == [
        "fraud-metrics"
    ]
    assert rules["spec"] == yaml.safe_load((ROOT / "ops/prometheus/alerts.yml").read_text())
    assert json.loads(maps["fraud-dashboard"]["data"]["streamwood.json"])["uid"] == "streamwood"

    (container,) = pods["fraud-predict"]["spec"]["containers"]
    (file := tmp_path / "streamwood.toml").write_text(maps["fraud-settings"]["data"]["streamwood.toml"])
    variables = {own["name"]: own.get("value", "from a Secret") for own in container["env"]}
    settings = load_settings(file, environ=variables).build(WorkerSettings)
    assert container["args"] == ["run", "--role=predict"]
    assert (settings.name, settings.trees, settings.max_features, settings.http_port) == ("fraud", 60, 4, 8080)
    assert settings.kafka["sasl.password"] == settings.http_token == "from a Secret"
    assert settings.cache_dir in [own["mountPath"] for own in container["volumeMounts"]]
