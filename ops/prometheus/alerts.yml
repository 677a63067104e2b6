# Each alert has an entry in docs/runbook.md, and is shown silent, then firing, in alerts.test.yml.
groups:
  - name: streamwood-model
    rules:
      # Not against last_label: a request rarely comes after the label of the record before it.
      # A threshold gives up accuracy on purpose, which pays while precision is at least the threshold.
      # A rare class hardly moves accuracy, so its answers are judged by how they rank the records too.
      - alert: StreamwoodWorseThanBaseline
        expr: |
          (
              avg by (model, view) (streamwood_accuracy)
            < avg by (model, view) (streamwood_baseline_accuracy{baseline="majority"}) - 0.01
            unless avg by (model, view) (streamwood_precision) >= avg by (model, view) (streamwood_threshold)
          or
            avg by (model, view) (streamwood_roc_auc{view="answered"}) < 0.55
            and min by (model, view) (streamwood_score_window_positives) >= 100
          or
              avg by (model, view) (streamwood_rmse)
            > avg by (model, view) (streamwood_baseline_rmse{baseline="mean"}) * 1.02
          )
          and min by (model, view) (streamwood_score_window_records) >= 300
          unless on (model, view) (
            streamwood_score_window_records{view!="answered"}
            and on (model) streamwood_score_window_records{view="answered"} >= 300
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} does worse than a constant guess ({{ $labels.view }} view)."
          runbook: docs/runbook.md#streamwoodworsethanbaseline

      # Half the members found drift within 5 minutes, at over 3 times the pace of the hour before.
      # delta, not increase: a rollback lowers the total, which increase would take for a restart from zero.
      - alert: StreamwoodDriftBurst
        expr: |
          sum by (model) (delta(streamwood_drifts_total[5m])) >= sum by (model) (streamwood_members) / 2
          unless
          sum by (model) (delta(streamwood_drifts_total[5m]))
            <= 3 * sum by (model) (delta(streamwood_drifts_total[1h] offset 5m)) / 12
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.model }} has found drift: what predicts the target has changed."
          runbook: docs/runbook.md#streamwooddriftburst

      # A join's decayed sums and times since move by nature: each starts from nothing, and fills for several half-lives.
      - alert: StreamwoodInputDrift
        expr: |
          max by (model, source, field) (
            streamwood_field_shift
            unless (
              streamwood_field_shift{field=~`.+\.(.+_[0-9]+[smhd]|seconds_since_.+|days_before.*)`}
              and on (model) streamwood_label_wait_seconds
            )
          ) > 0.25
        for: 5m
        labels: { severity: info }
        annotations:
          summary: "The values of {{ $labels.field }} have shifted in {{ $labels.model }}'s {{ $labels.source }} topic."
          runbook: docs/runbook.md#streamwoodinputdrift

      - alert: StreamwoodRequestsLackField
        expr: max by (model, field) (streamwood_field_lacking_ratio) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} relies on {{ $labels.field }}, which its requests lack."
          runbook: docs/runbook.md#streamwoodrequestslackfield

      # A series can be above zero at its first scrape, which increase alone would miss.
      - alert: StreamwoodAnswersDoubtful
        expr: |
          sum by (model, code) (
            increase(streamwood_answer_warnings_total[10m]) > 0
            or streamwood_answer_warnings_total > 0 unless streamwood_answer_warnings_total offset 10m
          )
          unless
            sum by (model, code) (increase(streamwood_answer_warnings_total[10m]))
          < on (model) group_left 0.01 * sum by (model) (increase(streamwood_predictions_total[10m]))
        labels: { severity: warning }
        annotations:
          summary: "Answers of {{ $labels.model }} carry the warning {{ $labels.code }}."
          runbook: docs/runbook.md#streamwoodanswersdoubtful

      # Half may be unlabelled by design, as when a table's rows are made first and labelled later.
      - alert: StreamwoodRecordsUnlabelled
        expr: |
          sum by (model) (
            increase(streamwood_records_skipped_total{reason="unlabelled"}[10m]) > 0
            or streamwood_records_skipped_total{reason="unlabelled"}
            unless streamwood_records_skipped_total{reason="unlabelled"} offset 10m
          ) >= 100
          unless
            sum by (model) (increase(streamwood_records_skipped_total{reason="unlabelled"}[10m]))
          < 0.9 * sum by (model) (increase(streamwood_input_records_total[10m]))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} skips nearly all of its training records, since they have no label."
          runbook: docs/runbook.md#streamwoodrecordsunlabelled

  # Labels may be few, and days late. So these rules go by counts and by the events' time, never by labels a minute.
  - name: streamwood-join
    rules:
      # The join's own verdict needs a few labels, to know their pace. The rest of the rule covers labels that never
      # came: a silence of the whole wait, or of two days once begun.
      - alert: StreamwoodLabelsStopped
        expr: |
          max by (model) (streamwood_labels_stopped) == 1
          or max by (model) (streamwood_label_silence_events) >= 2000
          and (
            max by (model) (streamwood_label_silence_seconds) > max by (model) (streamwood_label_wait_seconds)
            or max by (model) (streamwood_label_silence_seconds) > 2 * 86400
            and sum by (model) (streamwood_labels_total) > 0
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} gets events, but its labels have stopped."
          runbook: docs/runbook.md#streamwoodlabelsstopped

      # During a new model's first wait, labels are mostly for events from before its start.
      - alert: StreamwoodLabelsNotMatching
        expr: |
          max by (model) (streamwood_labels_matched_ratio) < 0.5
          and (
            sum by (model) (streamwood_events_settled_total) > 0
            or max by (model) (max_over_time(streamwood_labels_matched_ratio[1d])) > 0.8
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Most of {{ $labels.model }}'s labels do not find their event in time."
          runbook: docs/runbook.md#streamwoodlabelsnotmatching

      - alert: StreamwoodEventsOverdue
        expr: max by (model) (streamwood_events_overdue) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} holds events past their wait, since labels have stopped or never began."
          runbook: docs/runbook.md#streamwoodeventsoverdue

      - alert: StreamwoodEventsDropped
        expr: |
          sum by (model) (
            increase(streamwood_events_settled_total{outcome="dropped"}[1h]) > 0
            or streamwood_events_settled_total{outcome="dropped"} > 0
            unless streamwood_events_settled_total{outcome="dropped"} offset 1h
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} has dropped events without learning them, since too many were waiting."
          runbook: docs/runbook.md#streamwoodeventsdropped

      - alert: StreamwoodLabelsMissingEvents
        expr: |
          (sum by (model, outcome) (increase(streamwood_labels_total{outcome=~"late|no_event"}[6h])) > 5)
          >= on (model) group_left 0.01 * sum by (model) (increase(streamwood_labels_total[6h]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "1% or more of {{ $labels.model }}'s labels are counted as {{ $labels.outcome }}."
          runbook: docs/runbook.md#streamwoodlabelsmissingevents

      - alert: StreamwoodEventsLeftOut
        expr: |
          sum by (model, reason) (
            increase(streamwood_events_unknown_total{reason=~"outage|misdated"}[1h]) > 0
            or streamwood_events_unknown_total{reason=~"outage|misdated"} > 0
            unless streamwood_events_unknown_total{reason=~"outage|misdated"} offset 1h
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} has left events out, since their outcome is unknown: {{ $labels.reason }}."
          runbook: docs/runbook.md#streamwoodeventsleftout

      - alert: StreamwoodBackfill
        expr: |
          sum by (model) (
            increase(streamwood_events_total{outcome="backfill"}[1h]) > 0
            or streamwood_events_total{outcome="backfill"} > 0
            unless streamwood_events_total{outcome="backfill"} offset 1h
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} gets events whose wait is long over, and does not learn them."
          runbook: docs/runbook.md#streamwoodbackfill

      - alert: StreamwoodFlaggedEventsUnlabelled
        expr: max by (model) (streamwood_blocked_from_probability)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The events that {{ $labels.model }} flags have stopped getting labels, as if they were blocked."
          runbook: docs/runbook.md#streamwoodflaggedeventsunlabelled

      - alert: StreamwoodWaitingEventsLost
        expr: |
          sum by (model) (
            increase(streamwood_events_lost_total[1h]) > 0
            or streamwood_events_lost_total > 0
            unless streamwood_events_lost_total offset 1h
          )
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.model }} could not learn events, since their records were gone."
          runbook: docs/runbook.md#streamwoodwaitingeventslost

      - alert: StreamwoodEntitiesForgotten
        expr: |
          sum by (model) (
            increase(streamwood_entities_forgotten_total[1h]) > 0
            or streamwood_entities_forgotten_total > 0
            unless streamwood_entities_forgotten_total offset 1h
          )
          or sum by (model) (
            increase(streamwood_source_entries_forgotten_total[1h]) > 0
            or streamwood_source_entries_forgotten_total > 0
            unless streamwood_source_entries_forgotten_total offset 1h
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} has forgotten entities, since their table is full."
          runbook: docs/runbook.md#streamwoodentitiesforgotten

      - alert: StreamwoodEntityMissing
        expr: |
          (sum by (model, entity) (increase(streamwood_events_without_entity_total[15m])) > 20)
          >= on (model) group_left 0.99 * sum by (model) (increase(streamwood_events_total{outcome!="unusable"}[15m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No event of {{ $labels.model }} has the entity {{ $labels.entity }}."
          runbook: docs/runbook.md#streamwoodentitymissing

      # With no owner, the series that the rules above read are gone.
      - alert: StreamwoodJoinUnowned
        expr: max by (model) (last_over_time(streamwood_label_wait_seconds[1d])) unless on (model) streamwood_label_wait_seconds
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No worker is joining {{ $labels.model }}'s events to their labels."
          runbook: docs/runbook.md#streamwoodjoinunowned

  - name: streamwood-sources
    rules:
      # Either the join is behind the topic, or rows reach the topic long after their time. In a replay, a gap before the
      # latest row says nothing, so the second needs live events.
      - alert: StreamwoodSourceLagging
        expr: |
          max by (model, source) (streamwood_source_lag_records) > 1000
          and max by (model, source) (streamwood_source_rows_ahead) == 0
          or
            (max by (model) (streamwood_join_clock_timestamp_seconds) > time() - 300)
          - on (model) group_right () max by (model, source) (streamwood_source_latest_row_timestamp_seconds{kind="stream"})
          > 900
          and sum by (model, source) (increase(streamwood_source_rows_total{result="taken"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }}'s source {{ $labels.source }} is behind the events."
          runbook: docs/runbook.md#streamwoodsourcelagging

      - alert: StreamwoodSourceStopped
        expr: max by (model, source) (streamwood_source_stopped == 1 or streamwood_source_readable == 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }}'s source {{ $labels.source }} has stopped, or cannot be read."
          runbook: docs/runbook.md#streamwoodsourcestopped

      # It has never matched, or it gets under a twentieth of the matches that its own past leads one to expect. So a
      # sparse stream is held to its own pace.
      - alert: StreamwoodSourceNotMatching
        expr: |
          max by (model, source) (streamwood_source_matched_ratio) == 0
          and sum by (model, source) (streamwood_source_lookups_total) >= 100
          or
            20 * sum by (model, source) (increase(streamwood_source_lookups_total{result="matched"}[30m]))
          < (
              sum by (model, source) (increase(streamwood_source_lookups_total[30m]))
            * max by (model, source) (streamwood_source_matched_ratio) >= 20
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }}'s source {{ $labels.source }} matches next to no event."
          runbook: docs/runbook.md#streamwoodsourcenotmatching

      # A table may be read whole before the first scrape, which increase alone would miss.
      - alert: StreamwoodSourceRowsRefused
        expr: |
          sum by (model, source, result) (
            streamwood_source_rows_total{result=~"no_key|no_time|unusable"} > 0
            unless streamwood_source_rows_total offset 1h
            or increase(streamwood_source_rows_total{result=~"no_key|no_time|unusable"}[1h]) > 0
          )
          >= on (model, source) group_left 0.01 * sum by (model, source) (
            streamwood_source_rows_total unless streamwood_source_rows_total offset 1h
            or increase(streamwood_source_rows_total[1h])
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }}'s source {{ $labels.source }} has 1% or more of its rows refused as {{ $labels.result }}."
          runbook: docs/runbook.md#streamwoodsourcerowsrefused

  - name: streamwood-pipeline
    rules:
      - alert: StreamwoodLagGrowing
        expr: max by (model, shard) (streamwood_lag_records > 10000 and deriv(streamwood_lag_records[5m]) > 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.model }} is falling behind its training topic."
          runbook: docs/runbook.md#streamwoodlaggrowing

      # An idle shard writes no snapshots, and needs none.
      - alert: StreamwoodSnapshotStale
        expr: max by (model, shard) (streamwood_snapshot_age_seconds > 600 and streamwood_unsaved_records > 0)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.model }} is learning but not saving."
          runbook: docs/runbook.md#streamwoodsnapshotstale

      - alert: StreamwoodSnapshotUnreadable
        expr: |
          sum by (model, shard) (
            increase(streamwood_restore_fallbacks_total[1h]) > 0
            or streamwood_restore_fallbacks_total > 0 unless streamwood_restore_fallbacks_total offset 1h
          )
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.model }} was restored from an older snapshot."
          runbook: docs/runbook.md#streamwoodsnapshotunreadable

      # An old model is only stale if there is something newer to serve.
      - alert: StreamwoodServedModelStale
        expr: |
          max by (model) (streamwood_served_model_age_seconds) > 300
          and sum by (model) (rate(streamwood_input_records_total[2m]))
            > sum by (model) (rate(streamwood_records_skipped_total[2m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} is learning, but answers come from an old model."
          runbook: docs/runbook.md#streamwoodservedmodelstale

      - alert: StreamwoodServedModelPartial
        expr: min by (model) (streamwood_shards_served) < max by (model) (streamwood_shards)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} answers without some of its shards."
          runbook: docs/runbook.md#streamwoodservedmodelpartial

      # A series can be above zero at its first scrape, which increase alone would miss.
      - alert: StreamwoodDeadLetters
        expr: |
          sum by (model, code) (
            increase(streamwood_dead_letters_total[10m]) > 0
            or streamwood_dead_letters_total unless streamwood_dead_letters_total offset 10m
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} is setting training records aside as {{ $labels.code }}."
          runbook: docs/runbook.md#streamwooddeadletters

      - alert: StreamwoodRegistryDown
        expr: min by (model) (streamwood_schema_registry_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Records of {{ $labels.model }} wait for the schema registry."
          runbook: docs/runbook.md#streamwoodregistrydown

      - alert: StreamwoodRetentionGap
        expr: |
          sum by (model, shard) (
            increase(streamwood_gap_records_total[1h]) > 0
            or streamwood_gap_records_total > 0 unless streamwood_gap_records_total offset 1h
          )
        labels: { severity: critical }
        annotations:
          summary: "Kafka deleted records before shard {{ $labels.shard }} of {{ $labels.model }} had learned them."
          runbook: docs/runbook.md#streamwoodretentiongap

      - alert: StreamwoodWorkerDown
        expr: up{job="streamwood"} == 0 or absent(up{job="streamwood"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ or $labels.instance "Every worker" }} is down.'
          runbook: docs/runbook.md#streamwoodworkerdown

      # Service discovery forgets a stopped worker, so `up` cannot show this. The last day's metrics can.
      - alert: StreamwoodShardUnowned
        expr: |
          max by (model) (last_over_time(streamwood_shards[1d]))
          unless count by (model) (max by (model, shard) (streamwood_members)) >= max by (model) (streamwood_shards)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No worker is training some shards of {{ $labels.model }}."
          runbook: docs/runbook.md#streamwoodshardunowned
