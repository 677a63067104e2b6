"""The report that `streamwood inspect` gives. The text is made from the JSON object, so the two cannot disagree."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from streamwood.ensemble import Ensemble
from streamwood.ensemble.describe import Line, as_text
from streamwood.ensemble.node_stream import stream_nodes
from streamwood.events.contributions import field_reports, kind_of
from streamwood.events.join import Join
from streamwood.settings import ModelSettings
from streamwood.trees.pruning import WeakestLinks
from streamwood_worker.terminal import listing, moment

if TYPE_CHECKING:
    from streamwood_worker.snapshots.manifest import Manifest

Report = dict[str, Any]

ALWAYS_SHOWN = ("trees", "model_memory_mb")
MOST_FIELDS = 40
MOST_STEPS = 25
BAR_WIDTH = 20


def report_object(forest: Ensemble, index: int, with_path: bool) -> Report:
    """Its "tree" is an iterator, for `json_pieces`."""
    answers = "class_shares" if forest.settings.task == "classification" else "means"
    tree, join = forest.held_tree(index), None if forest.settings.label_wait is None else Join.of(forest)
    report = {
        "target": forest.settings.target,
        "task": forest.settings.task,
        "settings": msgspec.to_builtins(forest.settings),
        "classes": list(forest.classes),
        "records_learned": forest.records_learned,
        "trees": len(forest.trees),
        "leaves": forest.leaves,
        "model_bytes": forest.size_bytes,
        "limit_bytes": forest.limit_bytes,
        "fields": [field._asdict() for field in field_reports(forest, join)],
        "importances": forest.importances(),
        "tree_index": index,
        "tree_values": "parts" if forest.settings.ensemble == "boosting" else answers,
        "tree": stream_nodes(forest, tree),
    }
    if join:
        report["join"] = _join_object(join)
    if with_path:
        report["pruning_path"] = [step._asdict() for step in WeakestLinks(tree).path()]
    return report


def stored_object(name: str, manifests: "list[Manifest]") -> Report:
    """What the cluster knows of its model, beside what a file would hold."""
    identity, setup = manifests[0].model_version
    return {
        "name": name,
        "lineage": identity.lineage,
        "revision": setup.revision,
        "sharding": setup.sharding,
        "changed_settings": setup.overruled,
        "skipped": [{"from": moment(skip.from_ms / 1000), "to": moment(skip.to_ms / 1000)} for skip in setup.skips],
        "shards": [
            {
                "shard": manifest.shard,
                "records_learned": manifest.records_learned,
                "positions": manifest.positions["train"],
                "written_at": moment(manifest.written_at),
            }
            for manifest in manifests
        ],
    }


def json_pieces(report: Report) -> Iterator[str]:
    """One line of JSON. The tree's nodes are never all in memory."""
    for place, (key, value) in enumerate(report.items()):
        yield f"{', ' if place else '{'}{json.dumps(key)}: "
        if key == "tree":
            yield from (f"{', ' if number else '['}{json.dumps(node)}" for number, node in enumerate(value))
            yield "]"
        else:
            yield json.dumps(value)
    yield "}\n"


def report_lines(report: Report, lines: list[Line]) -> Iterator[str]:
    classes = f"; classes {listing(report['classes'])}" if report["classes"] else ""
    trees = "one tree" if report["trees"] == 1 else f"{report['trees']:,} trees"
    yield f"Predicts {report['target']} ({report['task']}{classes})."
    yield (
        f"Learned {report['records_learned']:,} records into {trees} with {report['leaves']:,} leaves: "
        f"{report['model_bytes'] / 1024:,.0f} KiB, for a limit of {report['limit_bytes'] / 1024:,.0f} KiB."
    )
    yield from _setting_lines(report)
    if "shards" in report:
        yield from _stored_lines(report)
    if "join" in report:
        yield from _join_lines(report["join"])
    yield ""
    yield from _field_lines(report)
    yield ""
    yield f"Tree {report['tree_index']}. {meaning_of_values(report)}"
    yield from as_text(lines, report["tree_values"] == "parts")
    if any(line.hidden_leaves for line in lines):
        yield "--depth shows more levels."
    if "pruning_path" in report:
        yield ""
        yield from _path_lines(report["pruning_path"])


def meaning_of_values(report: Report) -> str:
    if report["tree_values"] == "parts":
        whole = "each class's log-odds" if report["task"] == "classification" else report["target"]
        return f"Boosted trees add up: each node shows what this one adds to {whole}."
    if report["tree_values"] == "means":
        return f"Each node shows its rows' mean {report['target']}."
    return f"Each node shows its rows' commonest values of {report['target']}."


def _setting_lines(report: Report) -> Iterator[str]:
    usual = msgspec.to_builtins(ModelSettings(target=report["target"], task=report["task"]))
    own = {name: value for name, value in report["settings"].items() if value != usual[name] or name in ALWAYS_SHOWN}
    listed = ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in own.items())
    yield f"Settings: {listed}. The others have their defaults."


def _stored_lines(report: Report) -> Iterator[str]:
    if report["changed_settings"]:
        yield f"Set by a command, whatever a worker is given: {listing(report['changed_settings'])}."
    for skip in report["skipped"]:
        yield f"The training records from {skip['from']} to {skip['to']} are skipped."
    for shard in report["shards"]:
        positions = ", ".join(f"{partition}: {offset:,}" for partition, offset in sorted(shard["positions"].items()))
        yield (
            f"Shard {shard['shard']} was written at {shard['written_at']}, with {shard['records_learned']:,} records "
            f"learned. Its positions, by partition: {positions}."
        )


def _join_object(join: Join) -> Report:
    settings, counts = join.settings, join.counts()
    clock = None if counts.watermark is None else np.datetime64(int(counts.watermark), "s")
    return {
        **{name: getattr(settings, name) for name in ("label_wait", "default_label", "time_field", "entities")},
        "entities_remembered": counts.entities,
        "entity_bytes": counts.entity_bytes,
        "sources": {
            name: {
                "kind": kind_of(name, settings),
                "bytes": own.size_bytes,
                "latest": own.latest and moment(own.latest),
            }
            for name, own in counts.sources.items()
        },
        "waiting": counts.waiting,
        "clock": None if clock is None else str(np.datetime_as_string(clock, timezone="UTC")),
    }


def _join_lines(join: Report) -> Iterator[str]:
    silence = "is not learned" if join["default_label"] is None else f"counts as {join['default_label']}"
    yield f"An event waits {join['label_wait']} for its label, and without one {silence}."
    if join["clock"]:
        yield f"The events have reached {join['clock']}, and {join['waiting']:,} of them wait."
    if join["entities"]:
        yield (
            f"Remembers {join['entities_remembered']:,} entities ({listing(join['entities'])}) "
            f"in {join['entity_bytes'] / 1024:,.0f} KiB more."
        )
    for name, own in join["sources"].items():
        latest = f", up to {own['latest']}" if own["latest"] else ""
        yield f"Holds the {own['kind']} {name} in {own['bytes'] / 1024:,.0f} KiB more{latest}."


def _field_lines(report: Report) -> Iterator[str]:
    shares = report["importances"]
    fields = sorted(report["fields"], key=lambda field: -shares.get(field["name"], 0.0))
    shown = fields[:MOST_FIELDS] + [field for field in fields[MOST_FIELDS:] if field["note"]][:MOST_FIELDS]
    width = max(len(name) for name in ["field", *(field["name"] for field in shown)])
    largest = max(shares.values(), default=0.0) or 1.0
    yield f"{'field':{width}}  kind         missing  importance"
    for field in shown:
        share = shares.get(field["name"], 0.0)
        remark = " ".join(filter(None, ["#" * round(BAR_WIDTH * share / largest), field["note"]]))
        figures = f"{field['missing_share']:7.1%}  {share:10.1%}"
        yield f"{field['name']:{width}}  {field['kind']:11}  {figures} {remark}".rstrip()
    if len(fields) > len(shown):
        yield f"... and {len(fields) - len(shown):,} less important fields; --json lists all."


def _path_lines(path: list[dict[str, Any]]) -> Iterator[str]:
    yield "Pruning path: a --ccp-alpha above a line's alpha leaves at most that many leaves."
    yield f"{'alpha':>14}  {'leaf impurity':>14}  {'leaves':>8}"
    for number, step in enumerate(path):
        if number == 0 or number >= len(path) - MOST_STEPS:
            yield f"{step['alpha']:14.6g}  {step['impurity']:14.6g}  {step['leaves']:8,}"
        elif number == 1:
            yield f"... {len(path) - MOST_STEPS - 1:,} more steps; --json lists all."
