"""`streamwood evaluate`: how well a forest would have done on a file, had its rows arrived one by one."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from streamwood.errors import SettingsError
from streamwood_worker.cli.options import MODEL_SETTINGS, DataFile, JsonFlag, KeepRecords, file_flags, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.outputs import check_outputs, check_picture, writing
from streamwood_worker.terminal import tell


@setting_flags(*MODEL_SETTINGS, "threads", "shards", "cache_dir")
@file_flags
def evaluate(
    file: DataFile,
    given: Given,
    dialect: Dialect,
    labels: Annotated[
        Path | None,
        typer.Option(
            "--labels", metavar="LABELS", help="The labels that came later for FILE's events. Needs label_wait."
        ),
    ] = None,
    delay: Annotated[
        int,
        typer.Option(
            min=0, max=10**12, metavar="N", help="Hold each label back for N rows. It is the default of label_delay."
        ),
    ] = 0,
    model: Annotated[Path | None, typer.Option("--model", metavar="MODEL", help="Start from this saved model.")] = None,
    model_out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model here.")] = None,
    keep_records: KeepRecords = False,
    predictions_out: Annotated[Path | None, typer.Option(metavar="CSV", help="Write each prediction here.")] = None,
    features_out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --labels: write each event's features as served, as .parquet or .csv."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw the score over time here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a forest on a file, or on events and their later labels: predict, then learn. Needs no Kafka."""
    if labels and delay:
        raise SettingsError("--delay is for rows that hold their own label. With --labels, times decide: leave it out.")
    if features_out and not labels:
        raise SettingsError("--features-out writes what the join adds to events, so it needs --labels.")

    from streamwood.replaying import save
    from streamwood_worker.evaluation.features_file import FeaturesFile
    from streamwood_worker.evaluation.history import ScoreHistory
    from streamwood_worker.evaluation.predictions_csv import write_event_predictions, write_predictions
    from streamwood_worker.evaluation.prequential import Evaluation
    from streamwood_worker.evaluation.replaying import JoinedEvaluation
    from streamwood_worker.evaluation.start import open_forest_and_pair, open_forest_and_source
    from streamwood_worker.evaluation.summary import check_rows, summary_lines, summary_object
    from streamwood_worker.kernels import load_kernels

    data = [file, *filter(None, [labels]), *given.source_files.values()]
    outputs = [predictions_out, features_out, plot]
    check_outputs(outputs, [*data, model] if model else data)
    check_outputs([*outputs, model_out], data)  # a model may replace the one that it grew from
    features = FeaturesFile(features_out) if features_out else None
    if plot:
        check_picture(plot)
    history = ScoreHistory() if plot else None
    evaluation: Evaluation | JoinedEvaluation
    if labels:
        forest, settings, pair, sides = open_forest_and_pair(file, labels, dialect, given, model)
        sources = [*([pair.events] if pair.is_one_table else pair), *sides.values()]
        load_kernels(settings.task, joins=True)
        evaluation = JoinedEvaluation(forest, settings, history, keep_features=features is not None)
        steps = evaluation.run(
            pair.events.batches(),
            None if pair.is_one_table else pair.labels.batches(progress=False),
            {name: each.batches() for name, each in sides.items()},
        )
        steps = features.keeping(steps, forest) if features else steps
    else:
        forest, settings, source = open_forest_and_source(file, dialect, given, model, delay)
        sources = [source]
        load_kernels(settings.task)
        evaluation = Evaluation(forest, settings, delay, history)
        steps = evaluation.run(source.batches())

    if predictions_out and isinstance(evaluation, JoinedEvaluation):
        write_event_predictions(evaluation, steps, predictions_out)
    elif predictions_out:
        write_predictions(steps, settings, predictions_out)
    else:
        for _ in steps:
            pass
    if features and isinstance(evaluation, JoinedEvaluation):
        features.write(settings)
    check_rows(evaluation)

    if model_out:
        waiting = evaluation.replay.waiting if isinstance(evaluation, JoinedEvaluation) else ()
        with writing(model_out):
            save(forest, model_out, waiting if keep_records else None)
        if isinstance(evaluation, JoinedEvaluation) and not keep_records and (count := evaluation.counts.waiting):
            tell(f"{count:,} events still wait. For a warm start that learns them, give --keep-records.")
    if plot and history:
        from streamwood_worker.evaluation.plot import draw

        with writing(plot):
            draw(history, evaluation.scorer, f"Predicting {settings.target} in {file.name}", plot)
    passed = {"passed": sum((each.passed for each in sources), Counter())} if settings.envelope else {}
    print(json.dumps(summary_object(evaluation) | passed) if as_json else "\n".join(summary_lines(evaluation)))
