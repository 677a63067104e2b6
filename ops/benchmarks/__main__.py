"""Run the benchmarks one after another, each in its own process: python -m ops.benchmarks [NAME ...]"""

import subprocess
import sys

NAMES = (
    "late",
    "jobs",
    "events",
    "events_faults",
    "long_stream",
    "compare",
    "accuracy",
    "missing",
    "recovery",
    "endurance",
    "speed",
    "one_record",
    "scaling",
    "sharding",
    "startup",
    "fit",
    "fit_score",
    "exact",
    "files",
    "warm_start",
    "kafka_late",
    "kafka_training",
    "kafka_nested",
    "kafka_avro",
    "kafka_serving",
    "kafka_http",
    "kafka_join",
    "kafka_why",
    "join_ceiling",
    "join_shards",
    "kafka_ceiling",
    "kafka_failover",
    "kafka_recovery",
    "kafka_outage",
    "kafka_backlog",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. Choose from: {', '.join(NAMES)}.")
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"ops.benchmarks.{name}"], check=True)
