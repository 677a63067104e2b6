# promtool test rules ops/prometheus/alerts.test.yml
# Series have one value a minute.
rule_files: [alerts.yml]

tests:
  - name: accuracy falls below the majority class's
    interval: 1m
    input_series:
      - { series: 'streamwood_accuracy{model="m", view="served"}', values: 0.9x19 0.695x19 0.6x20 }
      - { series: 'streamwood_baseline_accuracy{model="m", view="served", baseline="majority"}', values: 0.7x60 }
      - { series: 'streamwood_baseline_accuracy{model="m", view="served", baseline="last_label"}', values: 0.95x60 }
      - { series: 'streamwood_score_window_records{model="m", view="served"}', values: 1000x60 }
    alert_rule_test:
      - { alertname: StreamwoodWorseThanBaseline, eval_time: 19m, exp_alerts: [] }
      - { alertname: StreamwoodWorseThanBaseline, eval_time: 39m, exp_alerts: [] }
      - { alertname: StreamwoodWorseThanBaseline, eval_time: 45m, exp_alerts: [] }
      - alertname: StreamwoodWorseThanBaseline
        eval_time: 55m
        exp_alerts:
          - exp_labels: { model: m, view: served, severity: warning }
            exp_annotations:
              summary: "m does worse than a constant guess (served view)."
              runbook: docs/runbook.md#streamwoodworsethanbaseline

  - name: RMSE is above the mean's, once enough records are scored
    interval: 1m
    input_series:
      - { series: 'streamwood_rmse{model="m", view="served"}', values: 20x60 }
      - { series: 'streamwood_baseline_rmse{model="m", view="served", baseline="mean"}', values: 10x60 }
      - { series: 'streamwood_score_window_records{model="m", view="served"}', values: 50x29 1000x30 }
    alert_rule_test:
      - { alertname: StreamwoodWorseThanBaseline, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodWorseThanBaseline
        eval_time: 45m
        exp_alerts:
          - exp_labels: { model: m, view: served, severity: warning }
            exp_annotations:
              summary: "m does worse than a constant guess (served view)."
              runbook: docs/runbook.md#streamwoodworsethanbaseline

  - name: a steady pace of drifts and a rollback are no burst
    interval: 1m
    input_series:
      - { series: 'streamwood_drifts_total{model="m", shard="0"}', values: 0+1x79 40x9 70x10 }
      - { series: 'streamwood_members{model="m", shard="0"}', values: 6x100 }
    alert_rule_test:
      - { alertname: StreamwoodDriftBurst, eval_time: 79m, exp_alerts: [] }
      - { alertname: StreamwoodDriftBurst, eval_time: 82m, exp_alerts: [] }
      - alertname: StreamwoodDriftBurst
        eval_time: 91m
        exp_alerts:
          - exp_labels: { model: m, severity: info }
            exp_annotations:
              summary: "m has found drift: what predicts the target has changed."
              runbook: docs/runbook.md#streamwooddriftburst

  - name: one field shifts
    interval: 1m
    input_series:
      - { series: 'streamwood_field_shift{model="m", source="requests", field="amount"}', values: 0.05x9 0.6x20 }
      - { series: 'streamwood_field_shift{model="m", source="requests", field="hour"}', values: 0.05x30 }
    alert_rule_test:
      - { alertname: StreamwoodInputDrift, eval_time: 12m, exp_alerts: [] }
      - alertname: StreamwoodInputDrift
        eval_time: 16m
        exp_alerts:
          - exp_labels: { model: m, source: requests, field: amount, severity: info }
            exp_annotations:
              summary: "The values of amount have shifted in m's requests topic."
              runbook: docs/runbook.md#streamwoodinputdrift

  - name: requests stop sending an important field
    interval: 1m
    input_series:
      - { series: 'streamwood_field_lacking_ratio{model="m", field="refunded"}', values: 0.01x9 0.7x20 }
    alert_rule_test:
      - { alertname: StreamwoodRequestsLackField, eval_time: 9m, exp_alerts: [] }
      - alertname: StreamwoodRequestsLackField
        eval_time: 16m
        exp_alerts:
          - exp_labels: { model: m, field: refunded, severity: warning }
            exp_annotations:
              summary: "m relies on refunded, which its requests lack."
              runbook: docs/runbook.md#streamwoodrequestslackfield

  - name: a backlog that shrinks is fine
    interval: 1m
    input_series:
      - { series: 'streamwood_lag_records{model="m", shard="0"}', values: 900000-10000x29 620000+10000x30 }
    alert_rule_test:
      - { alertname: StreamwoodLagGrowing, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodLagGrowing
        eval_time: 50m
        exp_alerts:
          - exp_labels: { model: m, shard: "0", severity: warning }
            exp_annotations:
              summary: "Shard 0 of m is falling behind its training topic."
              runbook: docs/runbook.md#streamwoodlaggrowing

  - name: an idle shard needs no snapshot
    interval: 1m
    input_series:
      - { series: 'streamwood_snapshot_age_seconds{model="m", shard="0"}', values: 0+60x60 }
      - { series: 'streamwood_unsaved_records{model="m", shard="0"}', values: 0x29 100+100x30 }
    alert_rule_test:
      - { alertname: StreamwoodSnapshotStale, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodSnapshotStale
        eval_time: 36m
        exp_alerts:
          - exp_labels: { model: m, shard: "0", severity: warning }
            exp_annotations:
              summary: "Shard 0 of m is learning but not saving."
              runbook: docs/runbook.md#streamwoodsnapshotstale

  - name: a shard arrives having fallen back
    interval: 1m
    input_series:
      - { series: 'streamwood_restore_fallbacks_total{model="m", shard="0", instance="a"}', values: 0x20 }
      - { series: 'streamwood_restore_fallbacks_total{model="m", shard="0", instance="b"}', values: _x10 1x10 }
    alert_rule_test:
      - { alertname: StreamwoodSnapshotUnreadable, eval_time: 9m, exp_alerts: [] }
      - alertname: StreamwoodSnapshotUnreadable
        eval_time: 11m
        exp_alerts:
          - exp_labels: { model: m, shard: "0", severity: warning }
            exp_annotations:
              summary: "Shard 0 of m was restored from an older snapshot."
              runbook: docs/runbook.md#streamwoodsnapshotunreadable

  - name: an old model is fine while nothing is learned
    interval: 1m
    input_series:
      - { series: 'streamwood_served_model_age_seconds{model="m"}', values: 0+60x60 }
      - { series: 'streamwood_input_records_total{model="m", shard="0"}', values: 0+100x60 }
      - { series: 'streamwood_records_skipped_total{model="m", shard="0", reason="unlabelled"}', values: 0+100x29 2900x30 }
    alert_rule_test:
      - { alertname: StreamwoodServedModelStale, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodServedModelStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m is learning, but answers come from an old model."
              runbook: docs/runbook.md#streamwoodservedmodelstale

  - name: one predictor lacks a shard
    interval: 1m
    input_series:
      - { series: 'streamwood_shards{model="m"}', values: 2x30 }
      - { series: 'streamwood_shards_served{model="m", instance="a"}', values: 2x30 }
      - { series: 'streamwood_shards_served{model="m", instance="b"}', values: 0 1 2x7 1x20 }
    alert_rule_test:
      - { alertname: StreamwoodServedModelPartial, eval_time: 1m, exp_alerts: [] }
      - { alertname: StreamwoodServedModelPartial, eval_time: 9m, exp_alerts: [] }
      - alertname: StreamwoodServedModelPartial
        eval_time: 16m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m answers without some of its shards."
              runbook: docs/runbook.md#streamwoodservedmodelpartial

  - name: the very first dead letter counts, and so does a later one
    interval: 1m
    input_series:
      - { series: 'streamwood_dead_letters_total{model="m", shard="0", code="undecodable"}', values: _x10 1x29 2x10 }
    alert_rule_test:
      - { alertname: StreamwoodDeadLetters, eval_time: 9m, exp_alerts: [] }
      - { alertname: StreamwoodDeadLetters, eval_time: 30m, exp_alerts: [] }
      - alertname: StreamwoodDeadLetters
        eval_time: 11m
        exp_alerts: &deadLetters
          - exp_labels: { model: m, code: undecodable, severity: warning }
            exp_annotations:
              summary: "m is setting training records aside as undecodable."
              runbook: docs/runbook.md#streamwooddeadletters
      - { alertname: StreamwoodDeadLetters, eval_time: 41m, exp_alerts: *deadLetters }

  - name: a few warnings among many answers are let pass, and a tenth of the answers is not
    interval: 1m
    input_series:
      - { series: 'streamwood_answer_warnings_total{model="m", code="no_known_field"}', values: 0+1x29 130+100x10 }
      - { series: 'streamwood_predictions_total{model="m", status="ok"}', values: 0+1000x40 }
    alert_rule_test:
      - { alertname: StreamwoodAnswersDoubtful, eval_time: 5m, exp_alerts: [] }
      - { alertname: StreamwoodAnswersDoubtful, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodAnswersDoubtful
        eval_time: 32m
        exp_alerts:
          - exp_labels: { model: m, code: no_known_field, severity: warning }
            exp_annotations:
              summary: "Answers of m carry the warning no_known_field."
              runbook: docs/runbook.md#streamwoodanswersdoubtful

  - name: half the records have no label, and then 500 in a row have none
    interval: 1m
    input_series:
      - { series: 'streamwood_records_skipped_total{model="m", shard="0", reason="unlabelled"}', values: 0+500x20 10000x19 10500x20 }
      - { series: 'streamwood_input_records_total{model="m", shard="0"}', values: 0+1000x20 20000x19 20500x20 }
    alert_rule_test:
      - { alertname: StreamwoodRecordsUnlabelled, eval_time: 15m, exp_alerts: [] }
      - alertname: StreamwoodRecordsUnlabelled
        eval_time: 42m
        exp_alerts: &unlabelled
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m skips nearly all of its training records, since they have no label."
              runbook: docs/runbook.md#streamwoodrecordsunlabelled
      - { alertname: StreamwoodRecordsUnlabelled, eval_time: 55m, exp_alerts: [] }

  - name: 500 records without a label before the first scrape
    interval: 1m
    input_series:
      - { series: 'streamwood_records_skipped_total{model="m", shard="0", reason="unlabelled"}', values: 500x20 }
      - { series: 'streamwood_input_records_total{model="m", shard="0"}', values: 500x20 }
    alert_rule_test:
      - { alertname: StreamwoodRecordsUnlabelled, eval_time: 3m, exp_alerts: *unlabelled }

  - name: the schema registry is away for a moment, and then for long
    interval: 1m
    input_series:
      - { series: 'streamwood_schema_registry_up{model="m"}', values: 1x4 0 1x4 0x10 }
    alert_rule_test:
      - { alertname: StreamwoodRegistryDown, eval_time: 7m, exp_alerts: [] }
      - alertname: StreamwoodRegistryDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: { model: m, severity: critical }
            exp_annotations:
              summary: "Records of m wait for the schema registry."
              runbook: docs/runbook.md#streamwoodregistrydown

  - name: a gap while running
    interval: 1m
    input_series:
      - { series: 'streamwood_gap_records_total{model="m", shard="0"}', values: 0x69 500x10 }
    alert_rule_test:
      - { alertname: StreamwoodRetentionGap, eval_time: 69m, exp_alerts: [] }
      - alertname: StreamwoodRetentionGap
        eval_time: 71m
        exp_alerts:
          - exp_labels: { model: m, shard: "0", severity: critical }
            exp_annotations:
              summary: "Kafka deleted records before shard 0 of m had learned them."
              runbook: docs/runbook.md#streamwoodretentiongap

  - name: a gap found at a restore, before the first scrape
    interval: 1m
    input_series:
      - { series: 'streamwood_gap_records_total{model="m", shard="0"}', values: 500x90 }
    alert_rule_test:
      - { alertname: StreamwoodRetentionGap, eval_time: 70m, exp_alerts: [] }
      - alertname: StreamwoodRetentionGap
        eval_time: 1m
        exp_alerts:
          - exp_labels: { model: m, shard: "0", severity: critical }
            exp_annotations:
              summary: "Kafka deleted records before shard 0 of m had learned them."
              runbook: docs/runbook.md#streamwoodretentiongap

  - name: a restart is no outage
    interval: 1m
    input_series:
      - { series: 'up{job="streamwood", instance="a"}', values: 1 1 0 1x6 0x10 }
    alert_rule_test:
      - { alertname: StreamwoodWorkerDown, eval_time: 2m, exp_alerts: [] }
      - alertname: StreamwoodWorkerDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { job: streamwood, instance: a, severity: critical }
            exp_annotations:
              summary: "a is down."
              runbook: docs/runbook.md#streamwoodworkerdown

  - name: discovery finds no worker
    interval: 1m
    input_series:
      - { series: 'up{job="streamwood", instance="a"}', values: 1x9 stale }
    alert_rule_test:
      - { alertname: StreamwoodWorkerDown, eval_time: 9m, exp_alerts: [] }
      - alertname: StreamwoodWorkerDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { job: streamwood, severity: critical }
            exp_annotations:
              summary: "Every worker is down."
              runbook: docs/runbook.md#streamwoodworkerdown

  - name: one shard loses its owner, then every worker vanishes
    interval: 1m
    input_series:
      - { series: 'streamwood_shards{model="m"}', values: 2x29 stale }
      - { series: 'streamwood_members{model="m", shard="0"}', values: 3x29 stale }
      - { series: 'streamwood_members{model="m", shard="1"}', values: 3x9 stale }
    alert_rule_test:
      - { alertname: StreamwoodShardUnowned, eval_time: 9m, exp_alerts: [] }
      - alertname: StreamwoodShardUnowned
        eval_time: 16m
        exp_alerts: &shardUnowned
          - exp_labels: { model: m, severity: critical }
            exp_annotations:
              summary: "No worker is training some shards of m."
              runbook: docs/runbook.md#streamwoodshardunowned
      - { alertname: StreamwoodShardUnowned, eval_time: 50m, exp_alerts: *shardUnowned }

  - name: the answered view speaks for a model that has one
    interval: 1m
    input_series:
      - { series: 'streamwood_accuracy{model="m", view="served"}', values: 0.6x60 }
      - { series: 'streamwood_baseline_accuracy{model="m", view="served", baseline="majority"}', values: 0.7x60 }
      - { series: 'streamwood_score_window_records{model="m", view="served"}', values: 1000x60 }
      - { series: 'streamwood_accuracy{model="m", view="answered"}', values: 0.9x29 0.6x30 }
      - { series: 'streamwood_baseline_accuracy{model="m", view="answered", baseline="majority"}', values: 0.7x60 }
      - { series: 'streamwood_score_window_records{model="m", view="answered"}', values: 1000x60 }
    alert_rule_test:
      - { alertname: StreamwoodWorseThanBaseline, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodWorseThanBaseline
        eval_time: 45m
        exp_alerts:
          - exp_labels: { model: m, view: answered, severity: warning }
            exp_annotations:
              summary: "m does worse than a constant guess (answered view)."
              runbook: docs/runbook.md#streamwoodworsethanbaseline

  - name: a threshold may cost accuracy, until precision falls below it
    interval: 1m
    input_series:
      - { series: 'streamwood_accuracy{model="m", view="answered"}', values: 0.96x60 }
      - { series: 'streamwood_baseline_accuracy{model="m", view="answered", baseline="majority"}', values: 0.99x60 }
      - { series: 'streamwood_score_window_records{model="m", view="answered"}', values: 50000x60 }
      - { series: 'streamwood_threshold{model="m", view="answered", class="true"}', values: 0.05x60 }
      - { series: 'streamwood_precision{model="m", view="answered", class="true"}', values: 0.2x29 0.03x30 }
    alert_rule_test:
      - { alertname: StreamwoodWorseThanBaseline, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodWorseThanBaseline
        eval_time: 45m
        exp_alerts:
          - exp_labels: { model: m, view: answered, severity: warning }
            exp_annotations:
              summary: "m does worse than a constant guess (answered view)."
              runbook: docs/runbook.md#streamwoodworsethanbaseline

  - name: a rare class is ranked by chance while accuracy holds, once there are enough positives to tell
    interval: 1m
    input_series:
      - { series: 'streamwood_accuracy{model="m", view="answered"}', values: 0.991x60 }
      - { series: 'streamwood_baseline_accuracy{model="m", view="answered", baseline="majority"}', values: 0.991x60 }
      - { series: 'streamwood_score_window_records{model="m", view="answered"}', values: 50000x60 }
      - { series: 'streamwood_roc_auc{model="m", view="answered"}', values: 0.5x60 }
      - { series: 'streamwood_score_window_positives{model="m", view="answered", class="true"}', values: 6x29 500x30 }
    alert_rule_test:
      - { alertname: StreamwoodWorseThanBaseline, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodWorseThanBaseline
        eval_time: 45m
        exp_alerts:
          - exp_labels: { model: m, view: answered, severity: warning }
            exp_annotations:
              summary: "m does worse than a constant guess (answered view)."
              runbook: docs/runbook.md#streamwoodworsethanbaseline

  - name: the join finds that labels have stopped
    interval: 1m
    input_series:
      - { series: 'streamwood_labels_stopped{model="m"}', values: 0x19 1x20 }
    alert_rule_test:
      - { alertname: StreamwoodLabelsStopped, eval_time: 25m, exp_alerts: [] }
      - alertname: StreamwoodLabelsStopped
        eval_time: 35m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m gets events, but its labels have stopped."
              runbook: docs/runbook.md#streamwoodlabelsstopped

  - name: with an hour of events a minute and a wait of 7d, labels cease, never begin, or are too few to miss
    interval: 1m
    input_series:
      - { series: 'streamwood_label_wait_seconds{model="ceased"}', values: 604800x200 }
      - { series: 'streamwood_label_silence_seconds{model="ceased"}', values: 0+3600x200 }
      - { series: 'streamwood_label_silence_events{model="ceased"}', values: 0+400x200 }
      - { series: 'streamwood_labels_total{model="ceased", outcome="matched"}', values: 90x200 }
      - { series: 'streamwood_label_wait_seconds{model="never"}', values: 604800x200 }
      - { series: 'streamwood_label_silence_seconds{model="never"}', values: 0+3600x200 }
      - { series: 'streamwood_label_silence_events{model="never"}', values: 0+400x200 }
      - { series: 'streamwood_labels_total{model="never", outcome="matched"}', values: 0x200 }
      - { series: 'streamwood_label_wait_seconds{model="slow"}', values: 604800x200 }
      - { series: 'streamwood_label_silence_seconds{model="slow"}', values: 0+3600x200 }
      - { series: 'streamwood_label_silence_events{model="slow"}', values: 0+5x200 }
      - { series: 'streamwood_labels_total{model="slow", outcome="matched"}', values: 90x200 }
    alert_rule_test:
      - { alertname: StreamwoodLabelsStopped, eval_time: 45m, exp_alerts: [] }
      - alertname: StreamwoodLabelsStopped
        eval_time: 160m
        exp_alerts:
          - exp_labels: { model: ceased, severity: warning }
            exp_annotations:
              summary: "ceased gets events, but its labels have stopped."
              runbook: docs/runbook.md#streamwoodlabelsstopped
      - alertname: StreamwoodLabelsStopped
        eval_time: 185m
        exp_alerts:
          - exp_labels: { model: ceased, severity: warning }
            exp_annotations:
              summary: "ceased gets events, but its labels have stopped."
              runbook: docs/runbook.md#streamwoodlabelsstopped
          - exp_labels: { model: never, severity: warning }
            exp_annotations:
              summary: "never gets events, but its labels have stopped."
              runbook: docs/runbook.md#streamwoodlabelsstopped

  - name: labels stop matching, or never match once the first wait is over
    interval: 1m
    input_series:
      - { series: 'streamwood_labels_matched_ratio{model="broken"}', values: 0.95x19 0.1x70 }
      - { series: 'streamwood_events_settled_total{model="broken", outcome="default"}', values: 0x90 }
      - { series: 'streamwood_labels_matched_ratio{model="new"}', values: 0.1x90 }
      - { series: 'streamwood_events_settled_total{model="new", outcome="default"}', values: 0x59 1+100x30 }
      - { series: 'streamwood_labels_matched_ratio{model="some_late"}', values: 0.7x90 }
      - { series: 'streamwood_events_settled_total{model="some_late", outcome="default"}', values: 1+100x90 }
    alert_rule_test:
      - { alertname: StreamwoodLabelsNotMatching, eval_time: 30m, exp_alerts: [] }
      - alertname: StreamwoodLabelsNotMatching
        eval_time: 55m
        exp_alerts:
          - exp_labels: { model: broken, severity: warning }
            exp_annotations:
              summary: "Most of broken's labels do not find their event in time."
              runbook: docs/runbook.md#streamwoodlabelsnotmatching
      - alertname: StreamwoodLabelsNotMatching
        eval_time: 80m
        exp_alerts:
          - exp_labels: { model: broken, severity: warning }
            exp_annotations:
              summary: "Most of broken's labels do not find their event in time."
              runbook: docs/runbook.md#streamwoodlabelsnotmatching
          - exp_labels: { model: new, severity: warning }
            exp_annotations:
              summary: "Most of new's labels do not find their event in time."
              runbook: docs/runbook.md#streamwoodlabelsnotmatching

  - name: events are overdue for a moment, then for long
    interval: 1m
    input_series:
      - { series: 'streamwood_events_overdue{model="m"}', values: 0x4 50x9 0x4 1+100x40 }
    alert_rule_test:
      - { alertname: StreamwoodEventsOverdue, eval_time: 40m, exp_alerts: [] }
      - alertname: StreamwoodEventsOverdue
        eval_time: 55m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m holds events past their wait, since labels have stopped or never began."
              runbook: docs/runbook.md#streamwoodeventsoverdue

  - name: events are dropped, in one model before its first scrape
    interval: 1m
    input_series:
      - { series: 'streamwood_events_settled_total{model="m", outcome="default"}', values: 0+100x150 }
      - { series: 'streamwood_events_settled_total{model="m", outcome="dropped"}', values: 0x69 5x80 }
      - { series: 'streamwood_events_settled_total{model="new", outcome="dropped"}', values: _x70 5x80 }
    alert_rule_test:
      - { alertname: StreamwoodEventsDropped, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodEventsDropped
        eval_time: 75m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m has dropped events without learning them, since too many were waiting."
              runbook: docs/runbook.md#streamwoodeventsdropped
          - exp_labels: { model: new, severity: warning }
            exp_annotations:
              summary: "new has dropped events without learning them, since too many were waiting."
              runbook: docs/runbook.md#streamwoodeventsdropped
      - { alertname: StreamwoodEventsDropped, eval_time: 140m, exp_alerts: [] }

  - name: labels missing events
    interval: 1m
    input_series:
      - { series: 'streamwood_labels_total{model="m", outcome="matched"}', values: 0+100x150 }
      - { series: 'streamwood_labels_total{model="m", outcome="late"}', values: 0+0.5x69 35+5x80 }
    alert_rule_test:
      - { alertname: StreamwoodLabelsMissingEvents, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodLabelsMissingEvents
        eval_time: 120m
        exp_alerts:
          - exp_labels: { model: m, outcome: late, severity: warning }
            exp_annotations:
              summary: "1% or more of m's labels are counted as late."
              runbook: docs/runbook.md#streamwoodlabelsmissingevents

  - name: events left out
    interval: 1m
    input_series:
      - { series: 'streamwood_events_unknown_total{model="m", reason="declared"}', values: 0+5x150 }
      - { series: 'streamwood_events_unknown_total{model="m", reason="outage"}', values: 0x69 5x80 }
    alert_rule_test:
      - { alertname: StreamwoodEventsLeftOut, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodEventsLeftOut
        eval_time: 120m
        exp_alerts:
          - exp_labels: { model: m, reason: outage, severity: warning }
            exp_annotations:
              summary: "m has left events out, since their outcome is unknown: outage."
              runbook: docs/runbook.md#streamwoodeventsleftout

  - name: backfill
    interval: 1m
    input_series:
      - { series: 'streamwood_events_total{model="m", outcome="joined"}', values: 0+5x150 }
      - { series: 'streamwood_events_total{model="m", outcome="backfill"}', values: 0x69 5x80 }
    alert_rule_test:
      - { alertname: StreamwoodBackfill, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodBackfill
        eval_time: 120m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m gets events whose wait is long over, and does not learn them."
              runbook: docs/runbook.md#streamwoodbackfill

  - name: flagged events unlabelled
    interval: 1m
    input_series:
      - { series: 'streamwood_blocked_from_probability{model="m"}', values: _x60 0.3x90 }
    alert_rule_test:
      - { alertname: StreamwoodFlaggedEventsUnlabelled, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodFlaggedEventsUnlabelled
        eval_time: 120m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "The events that m flags have stopped getting labels, as if they were blocked."
              runbook: docs/runbook.md#streamwoodflaggedeventsunlabelled

  - name: waiting events lost
    interval: 1m
    input_series:
      - { series: 'streamwood_events_lost_total{model="m"}', values: 0x69 5x80 }
    alert_rule_test:
      - { alertname: StreamwoodWaitingEventsLost, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodWaitingEventsLost
        eval_time: 120m
        exp_alerts:
          - exp_labels: { model: m, severity: critical }
            exp_annotations:
              summary: "m could not learn events, since their records were gone."
              runbook: docs/runbook.md#streamwoodwaitingeventslost

  - name: entities forgotten
    interval: 1m
    input_series:
      - { series: 'streamwood_entities_forgotten_total{model="m"}', values: 0x69 5x80 }
    alert_rule_test:
      - { alertname: StreamwoodEntitiesForgotten, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodEntitiesForgotten
        eval_time: 120m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m has forgotten entities, since their table is full."
              runbook: docs/runbook.md#streamwoodentitiesforgotten

  - name: entity missing
    interval: 1m
    input_series:
      - { series: 'streamwood_events_total{model="m", outcome="joined"}', values: 0+100x150 }
      - { series: 'streamwood_events_without_entity_total{model="m", entity="card"}', values: 0+30x69 2170+100x80 }
    alert_rule_test:
      - { alertname: StreamwoodEntityMissing, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodEntityMissing
        eval_time: 120m
        exp_alerts:
          - exp_labels: { model: m, entity: card, severity: warning }
            exp_annotations:
              summary: "No event of m has the entity card."
              runbook: docs/runbook.md#streamwoodentitymissing

  - name: the join moves to another worker, and then has none
    interval: 1m
    input_series:
      - { series: 'streamwood_label_wait_seconds{model="m", instance="a"}', values: 60x9 stale }
      - { series: 'streamwood_label_wait_seconds{model="m", instance="b"}', values: _x11 60x18 stale }
    alert_rule_test:
      - { alertname: StreamwoodJoinUnowned, eval_time: 20m, exp_alerts: [] }
      - alertname: StreamwoodJoinUnowned
        eval_time: 40m
        exp_alerts:
          - exp_labels: { model: m, severity: critical }
            exp_annotations:
              summary: "No worker is joining m's events to their labels."
              runbook: docs/runbook.md#streamwoodjoinunowned

  - name: the join falls behind a topic; one that is ahead of the events is no fault
    interval: 1m
    input_series:
      - { series: 'streamwood_source_lag_records{model="m", source="shops"}', values: 5x29 5000x30 }
      - { series: 'streamwood_source_rows_ahead{model="m", source="shops"}', values: 0x60 }
      - { series: 'streamwood_source_lag_records{model="m", source="early"}', values: 900000x60 }
      - { series: 'streamwood_source_rows_ahead{model="m", source="early"}', values: 65536x60 }
    alert_rule_test:
      - { alertname: StreamwoodSourceLagging, eval_time: 29m, exp_alerts: [] }
      - alertname: StreamwoodSourceLagging
        eval_time: 50m
        exp_alerts:
          - exp_labels: { model: m, source: shops, severity: warning }
            exp_annotations:
              summary: "m's source shops is behind the events."
              runbook: docs/runbook.md#streamwoodsourcelagging

  - name: a stream's rows come later and later; a sparse one and a replay are no fault
    interval: 1m
    input_series:
      - { series: 'streamwood_join_clock_timestamp_seconds{model="m"}', values: 0+60x90 }
      - { series: 'streamwood_source_latest_row_timestamp_seconds{model="m", source="refunds", kind="stream"}', values: 0+60x29 1750+10x60 }
      - { series: 'streamwood_source_rows_total{model="m", source="refunds", result="taken"}', values: 0+5x90 }
      - { series: 'streamwood_source_latest_row_timestamp_seconds{model="m", source="sparse", kind="stream"}', values: 0x39 2400x50 }
      - { series: 'streamwood_source_rows_total{model="m", source="sparse", result="taken"}', values: 1x39 2x50 }
      - { series: 'streamwood_join_clock_timestamp_seconds{model="replay"}', values: -900000+5000x90 }
      - { series: 'streamwood_source_latest_row_timestamp_seconds{model="replay", source="refunds", kind="stream"}', values: -904000+5000x90 }
      - { series: 'streamwood_source_rows_total{model="replay", source="refunds", result="taken"}', values: 0+5x90 }
    alert_rule_test:
      - { alertname: StreamwoodSourceLagging, eval_time: 45m, exp_alerts: [] }
      - alertname: StreamwoodSourceLagging
        eval_time: 80m
        exp_alerts:
          - exp_labels: { model: m, source: refunds, severity: warning }
            exp_annotations:
              summary: "m's source refunds is behind the events."
              runbook: docs/runbook.md#streamwoodsourcelagging

  - name: a stream stops, and a table's topic is lost
    interval: 1m
    input_series:
      - { series: 'streamwood_source_readable{model="m", source="shops"}', values: 1x29 0x20 }
      - { series: 'streamwood_source_stopped{model="m", source="refunds"}', values: 0x4 1x3 0x20 1x20 }
    alert_rule_test:
      - { alertname: StreamwoodSourceStopped, eval_time: 25m, exp_alerts: [] }
      - alertname: StreamwoodSourceStopped
        eval_time: 45m
        exp_alerts:
          - exp_labels: { model: m, source: refunds, severity: warning }
            exp_annotations:
              summary: "m's source refunds has stopped, or cannot be read."
              runbook: docs/runbook.md#streamwoodsourcestopped
          - exp_labels: { model: m, source: shops, severity: warning }
            exp_annotations:
              summary: "m's source shops has stopped, or cannot be read."
              runbook: docs/runbook.md#streamwoodsourcestopped

  - name: a source never matches, and another no longer does; a sparse one is no fault
    interval: 1m
    input_series:
      - { series: 'streamwood_source_matched_ratio{model="m", source="new"}', values: _x60 0x60 }
      - { series: 'streamwood_source_lookups_total{model="m", source="new", result="no_key"}', values: _x60 0+100x60 }
      - { series: 'streamwood_source_matched_ratio{model="m", source="shops"}', values: 0.9x120 }
      - { series: 'streamwood_source_lookups_total{model="m", source="shops", result="matched"}', values: 0+90x59 5311+1x60 }
      - { series: 'streamwood_source_lookups_total{model="m", source="shops", result="unmatched"}', values: 0+10x59 689+99x60 }
      - { series: 'streamwood_source_matched_ratio{model="m", source="sparse"}', values: 0.001x120 }
      - { series: 'streamwood_source_lookups_total{model="m", source="sparse", result="matched"}', values: 0x120 }
      - { series: 'streamwood_source_lookups_total{model="m", source="sparse", result="unmatched"}', values: 0+100x120 }
    alert_rule_test:
      - { alertname: StreamwoodSourceNotMatching, eval_time: 59m, exp_alerts: [] }
      - alertname: StreamwoodSourceNotMatching
        eval_time: 115m
        exp_alerts:
          - exp_labels: { model: m, source: new, severity: warning }
            exp_annotations:
              summary: "m's source new matches next to no event."
              runbook: docs/runbook.md#streamwoodsourcenotmatching
          - exp_labels: { model: m, source: shops, severity: warning }
            exp_annotations:
              summary: "m's source shops matches next to no event."
              runbook: docs/runbook.md#streamwoodsourcenotmatching

  - name: a stream's rows begin to be refused, and a table's are before its first scrape
    interval: 1m
    input_series:
      - { series: 'streamwood_source_rows_total{model="m", source="refunds", result="taken"}', values: 0+100x120 }
      - { series: 'streamwood_source_rows_total{model="m", source="refunds", result="no_time"}', values: 0+0.5x69 35+5x50 }
      - { series: 'streamwood_source_rows_total{model="m", source="shops", result="taken"}', values: _x90 900x30 }
      - { series: 'streamwood_source_rows_total{model="m", source="shops", result="no_key"}', values: _x90 100x30 }
    alert_rule_test:
      - { alertname: StreamwoodSourceRowsRefused, eval_time: 65m, exp_alerts: [] }
      - alertname: StreamwoodSourceRowsRefused
        eval_time: 110m
        exp_alerts:
          - exp_labels: { model: m, source: refunds, result: no_time, severity: warning }
            exp_annotations:
              summary: "m's source refunds has 1% or more of its rows refused as no_time."
              runbook: docs/runbook.md#streamwoodsourcerowsrefused
          - exp_labels: { model: m, source: shops, result: no_key, severity: warning }
            exp_annotations:
              summary: "m's source shops has 1% or more of its rows refused as no_key."
              runbook: docs/runbook.md#streamwoodsourcerowsrefused

  - name: a source's entries are forgotten
    interval: 1m
    input_series:
      - { series: 'streamwood_source_entries_forgotten_total{model="m", source="shops"}', values: 0x9 5x10 }
    alert_rule_test:
      - { alertname: StreamwoodEntitiesForgotten, eval_time: 8m, exp_alerts: [] }
      - alertname: StreamwoodEntitiesForgotten
        eval_time: 15m
        exp_alerts:
          - exp_labels: { model: m, severity: warning }
            exp_annotations:
              summary: "m has forgotten entities, since their table is full."
              runbook: docs/runbook.md#streamwoodentitiesforgotten

  - name: a join's sums fill, which is no drift; then a table's field shifts
    interval: 1m
    input_series:
      - { series: 'streamwood_label_wait_seconds{model="m"}', values: 60x30 }
      - { series: 'streamwood_field_shift{model="m", source="requests", field="logins.count_30d"}', values: 0.9x30 }
      - { series: 'streamwood_field_shift{model="m", source="requests", field="user.seconds_since_label"}', values: 0.9x30 }
      - { series: 'streamwood_field_shift{model="m", source="requests", field="shops.price"}', values: 0x14 0.9x15 }
    alert_rule_test:
      - { alertname: StreamwoodInputDrift, eval_time: 14m, exp_alerts: [] }
      - alertname: StreamwoodInputDrift
        eval_time: 25m
        exp_alerts:
          - exp_labels: { model: m, source: requests, field: shops.price, severity: info }
            exp_annotations:
              summary: "The values of shops.price have shifted in m's requests topic."
              runbook: docs/runbook.md#streamwoodinputdrift
