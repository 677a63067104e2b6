"""Every metric that a worker exports. `python -m ops.reference` writes them into docs/metrics.md."""

import zlib
from functools import partial
from typing import Literal, NamedTuple

PREFIX = "streamwood_"
LONGEST_LABEL = 100


class Metric(NamedTuple):
    name: str  # without PREFIX
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]  # besides `model`
    help: str
    topic: str  # its heading in the manual


class MetricSample(NamedTuple):
    metric: Metric
    value: float
    labels: dict[str, str]
    suffix: str = ""  # a histogram's _bucket, _sum or _count


def sample(metric: Metric, value: float, **labels: str) -> MetricSample:
    return MetricSample(metric, float(value), {name: _label_value(text) for name, text in labels.items()})


def _label_value(text: str) -> str:
    """Class and field names come from users. A long one is cut, and a checksum keeps it distinct."""
    if len(text) <= LONGEST_LABEL:
        return text
    return f"{text[: LONGEST_LABEL - 9]}~{zlib.crc32(text.encode()):08x}"


CATALOG: list[Metric] = []


def _add(
    topic: str, kind: Literal["counter", "gauge", "histogram"], name: str, labels: str, description: str
) -> Metric:
    CATALOG.append(Metric(name, kind, tuple(labels.split()), description, topic))
    return CATALOG[-1]


_define = partial(_add, "Every worker")
INFO = _define("gauge", "info", "task version", "Always 1.")
SHARDS = _define("gauge", "shards", "", "Shards that the model is set to have.")
REGISTRY_UP = _define("gauge", "schema_registry_up", "", "0 while records wait for the schema registry.")
PASSED = _define("counter", "envelopes_passed_total", "source reason", "Envelopes that held no request or label.")

_define = partial(_add, "Quality")  # the served and answered views have no shard
SCORES = {
    score: _define("gauge", name, "view shard", description)
    for score, name, description in [
        ("accuracy", "accuracy", "Share of records predicted right."),
        ("balanced_accuracy", "balanced_accuracy", "Mean of the classes' recalls."),
        ("kappa", "kappa", "Cohen's kappa: 0 is chance and 1 is perfect."),
        ("log_loss", "log_loss", "Mean of minus the log of the true class's probability."),
        ("roc_auc", "roc_auc", "Area under the ROC curve."),
        ("pr_auc", "pr_auc", "Area under the precision-recall curve."),
        ("cost", "cost", "Mean cost of a record's miss or false alarm, with costs set."),
        ("cost_without_flags", "cost_without_flags", "The same, had nothing been flagged."),
        ("rmse", "rmse", "Root mean squared error, in the target's unit."),
        ("mae", "mae", "Mean absolute error, in the target's unit."),
        ("r2", "r2", "Share of the target's variance that is explained."),
        ("interval_coverage", "interval_coverage", "Share of targets inside their intervals."),
    ]
}
BASELINES = {
    "accuracy": _define("gauge", "baseline_accuracy", "view shard baseline", "Accuracy of majority and last_label."),
    "rmse": _define("gauge", "baseline_rmse", "view shard baseline", "RMSE of mean and last_label."),
}
PRECISION = _define("gauge", "class_precision", "view shard class", "Share of a class's predictions that were right.")
RECALL = _define("gauge", "class_recall", "view shard class", "Share of a class's records that were found.")
WINDOW = _define("gauge", "score_window_records", "view shard", "Records that the scores are taken over.")
_POSITIVE = "view shard class"
WINDOW_POSITIVES = _define("gauge", "score_window_positives", _POSITIVE, "Records of the positive class among those.")
POSITIVE_PRECISION = _define("gauge", "precision", _POSITIVE, "Share of positive predictions that were right.")
POSITIVE_RECALL = _define("gauge", "recall", _POSITIVE, "Share of positive records that were caught.")
THRESHOLD = _define("gauge", "threshold", _POSITIVE, "The threshold of the scores; a mean, with a budget or costs.")
CONFUSION = _define("counter", "confusion_total", "view actual predicted", "Predictions, by true and predicted class.")

_define = partial(_add, "The join")
EVENTS = _define("counter", "events_total", "outcome", "Events read: joined, repeated, no_id, unusable or backfill.")
ODD_TIMES = _define(
    "counter", "event_odd_times_total", "reason", "Events whose time is missing, out_of_order or future."
)
SETTLED = _define(
    "counter",
    "events_settled_total",
    "outcome",
    "Events that stopped waiting: labelled, default, unlabelled, dropped or unknown.",
)
UNKNOWN = _define(
    "counter", "events_unknown_total", "reason", "Unknown outcomes: declared, blocked, outage or misdated."
)
LOST = _define("counter", "events_lost_total", "", "Events not learned, since their records were gone.")
WITHOUT_ENTITY = _define("counter", "events_without_entity_total", "entity", "Events that lack an entity field.")
BLOCKED_FROM = _define(
    "gauge", "blocked_from_probability", "", "Present while events of this risk or more get no labels."
)
WAITING = _define("gauge", "events_waiting", "", "Events that wait for their labels.")
OVERDUE = _define(
    "gauge", "events_overdue", "", "Events held past their wait, since labels have stopped or never began."
)
LABELS = _define(
    "counter",
    "labels_total",
    "outcome",
    "Labels: matched, early, repeated, corrected, late, no_event, unusable or dropped.",
)
LABELS_WITHOUT_TIME = _define("counter", "labels_without_time_total", "", "Labels that had no usable time.")
LABELS_MATCHED = _define(
    "gauge", "labels_matched_ratio", "", "Share of the latest labels that found their event in time."
)
LABELS_STOPPED = _define(
    "gauge", "labels_stopped", "", "1 while labels have been silent for far longer than their pace explains."
)
LABELS_UNCLAIMED = _define("gauge", "labels_unclaimed", "", "Labels that wait for an event with their id.")
SILENCE_SECONDS = _define("gauge", "label_silence_seconds", "", "The events' time since the last label.")
SILENCE_EVENTS = _define("gauge", "label_silence_events", "", "Events read since the last label.")
LATENESS = _define("histogram", "label_lateness_seconds", "", "From an event's time to that of its label.")
LABEL_WAIT = _define("gauge", "label_wait_seconds", "", "The setting label_wait.")
JOIN_CLOCK = _define(
    "gauge", "join_clock_timestamp_seconds", "", "The watermark: the time that the events have reached."
)
ENTITIES = _define("gauge", "entities", "", "Entities in the table.")
ENTITY_SIZE = _define("gauge", "entity_table_size_bytes", "", "Size of the table of entities.")
ENTITIES_FORGOTTEN = _define("counter", "entities_forgotten_total", "", "Entities forgotten to make room for others.")

_define = partial(_add, "Tables and streams")
SOURCE_ROWS = _define(
    "counter",
    "source_rows_total",
    "source result",
    "Rows: taken, deleted, repeated, outdated, no_key, no_time or unusable.",
)
SOURCE_LOOKUPS = _define("counter", "source_lookups_total", "source result", "Look-ups: matched, unmatched or no_key.")
SOURCE_MATCHED = _define("gauge", "source_matched_ratio", "source", "Share of all the join's look-ups that matched.")
SOURCE_READABLE = _define("gauge", "source_readable", "source", "0 while its topic cannot be read.")
SOURCE_LAG = _define("gauge", "source_lag_records", "source", "Records of the topic that the join has yet to read.")
SOURCE_AHEAD = _define("gauge", "source_rows_ahead", "source", "Rows that wait for the events to pass their time.")
SOURCE_LATEST = _define(
    "gauge", "source_latest_row_timestamp_seconds", "source kind", "The time of the latest row that has taken effect."
)
SOURCE_STOPPED = _define(
    "gauge", "source_stopped", "source", "1 while a stream has been silent for far longer than ever before."
)
SOURCE_SIZE = _define("gauge", "source_size_bytes", "source", "Size of what is kept of the source.")
SOURCE_FORGOTTEN = _define(
    "counter", "source_entries_forgotten_total", "source", "Entries forgotten to make room for others."
)

_define = partial(_add, "Training")
RECORDS_LEARNED = _define("counter", "records_learned_total", "shard", "Records ever learned.")
DRIFTS = _define("counter", "drifts_total", "shard", "Drifts ever found, once for each member.")
DRIFT_WARNINGS = _define("counter", "drift_warnings_total", "shard", "Replacements ever started.")
MEMBERS = _define("gauge", "members", "shard", "The shard's share of the forest's voting members.")
LAG = _define("gauge", "lag_records", "shard", "Training records that the shard has yet to read.")
INPUT_RECORDS = _define("counter", "input_records_total", "shard", "Training records read, each counted by one shard.")
SKIPPED = _define("counter", "records_skipped_total", "shard reason", "Records read but not learned, by the reason.")
DEAD_LETTERS = _define("counter", "dead_letters_total", "shard code", "Records sent to the errors topic.")
GAP_RECORDS = _define("counter", "gap_records_total", "shard", "Records that Kafka deleted before they were learned.")
LEARN_DURATION = _define("histogram", "learn_duration_seconds", "shard", "Time taken to learn one batch.")
MODEL_SIZE = _define("gauge", "model_size_bytes", "shard", "Size of the shard's state.")
LABEL_DELAY = _define("gauge", "label_delay_records", "shard", "The label_delay in force, given or measured; rounded.")
MODEL_LIMIT = _define("gauge", "model_limit_bytes", "shard", "The shard's share of model_memory_mb.")
UNSAVED = _define("gauge", "unsaved_records", "shard", "Records learned since the last snapshot.")
SNAPSHOT_AGE = _define("gauge", "snapshot_age_seconds", "shard", "Time since the last snapshot, or the first start.")
SNAPSHOT_SIZE = _define("gauge", "snapshot_size_bytes", "shard", "Size of the last snapshot that this worker wrote.")
SNAPSHOT_DURATION = _define("histogram", "snapshot_duration_seconds", "shard", "Time taken to write one snapshot.")
SNAPSHOT_FAILURES = _define("counter", "snapshot_failures_total", "shard", "Snapshots that were skipped or aborted.")
PUBLISH_FAILURES = _define(
    "counter", "publish_failures_total", "shard", "Published models that were skipped or aborted."
)
RESTORE_DURATION = _define("gauge", "restore_duration_seconds", "shard", "Time that this worker took to restore.")
RESTORE_FALLBACKS = _define("counter", "restore_fallbacks_total", "shard", "Unreadable snapshots passed over.")

_define = partial(_add, "Serving")
PREDICTIONS = _define("counter", "predictions_total", "status", "Predictions given: ok, not_ready or error.")
FLAGGED = _define("counter", "flagged_total", "", "Predictions of the positive class.")
BUDGET = _define("gauge", "budget_ratio", "", "The setting budget.")
LAST_THRESHOLD = _define("gauge", "served_threshold", "", "The threshold of the latest prediction.")
STOOD_IN = _define("counter", "standby_predictions_total", "", "Predictions that a standby gave for a silent joiner.")
ANSWER_WARNINGS = _define("counter", "answer_warnings_total", "code", "Predictions that carried a warning.")
LATENCY = _define(
    "histogram", "prediction_latency_seconds", "", "From a request's timestamp until its prediction is sent."
)
PREDICT_DURATION = _define("histogram", "predict_duration_seconds", "", "Time taken to predict one batch.")
SERVED_AGE = _define("gauge", "served_model_age_seconds", "", "Time since the served model was published.")
SHARDS_SERVED = _define("gauge", "shards_served", "", "Shards that vote in this predictor's forest.")
HTTP_REQUESTS = _define("counter", "http_requests_total", "code", "Requests to /predict, by the status of the reply.")
HTTP_DURATION = _define("histogram", "http_request_duration_seconds", "", "From such a request's start to its reply.")
HTTP_IN_FLIGHT = _define("gauge", "http_requests_in_flight", "", "Such requests that have no reply yet.")

_define = partial(_add, "Monitoring")
MONITOR_RECORDS = _define("counter", "monitor_records_total", "outcome", "Training records: scored or passed.")
SCORED_SHARE = _define("gauge", "monitor_scored_ratio", "", "Recent share of training records that were scored.")
FIELD_SHIFT = _define("gauge", "field_shift", "source field", "How far a field's recent values have moved, 0 to 1.")
FIELD_MISSING = _define("gauge", "field_missing_ratio", "source field", "Recent share of records that lack a field.")
PREDICTION_SHIFT = _define("gauge", "prediction_shift", "source", "How far recent predictions have moved, 0 to 1.")
IMPORTANCE = _define("gauge", "field_importance_ratio", "field", "A field's share of the served model's importance.")
LACKING = _define("gauge", "field_lacking_ratio", "field", "Importance lost because requests lack the field.")
