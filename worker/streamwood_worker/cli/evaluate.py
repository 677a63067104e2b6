"""`streamwood evaluate`: how well a forest would have done on a file, had its rows arrived one by one."""

import json
from pathlib import Path
from typing import Annotated

import typer

from streamwood_worker.cli.options import MODEL_SETTINGS, DataFile, JsonFlag, file_flags, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.outputs import check_outputs, check_picture, writing


@setting_flags(*MODEL_SETTINGS, "threads", "shards")
@file_flags
def evaluate(
    file: DataFile,
    given: Given,
    dialect: Dialect,
    delay: Annotated[
        int,
        typer.Option(
            min=0, max=10**12, metavar="N", help="Hold each label back for N rows. It is the default of label_delay."
        ),
    ] = 0,
    model: Annotated[Path | None, typer.Option("--model", metavar="MODEL", help="Start from this saved model.")] = None,
    model_out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model here.")] = None,
    predictions_out: Annotated[Path | None, typer.Option(metavar="CSV", help="Write each prediction here.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw the score over time here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a forest on a file: predict each row, then learn it. Needs no Kafka."""
    from streamwood_worker.evaluation.history import History
    from streamwood_worker.evaluation.predictions_csv import write_predictions
    from streamwood_worker.evaluation.prequential import Evaluation
    from streamwood_worker.evaluation.start import open_forest_and_source
    from streamwood_worker.evaluation.summary import check_rows, summary_lines, summary_object
    from streamwood_worker.kernels import load_kernels

    check_outputs([predictions_out, plot], [file, model] if model else [file])
    check_outputs([predictions_out, plot, model_out], [file])  # a model may replace the one that it grew from
    if plot:
        check_picture(plot)
    forest, settings, source = open_forest_and_source(file, dialect, given, model, delay)
    load_kernels()

    history = History() if plot else None
    evaluation = Evaluation(forest, settings, delay, history)
    steps = evaluation.run(source.batches())
    if predictions_out:
        write_predictions(steps, settings, predictions_out)
    else:
        for _ in steps:
            pass
    check_rows(evaluation)

    if model_out:
        with writing(model_out):
            forest.save(model_out)
    if plot and history:
        from streamwood_worker.evaluation.plot import draw

        with writing(plot):
            draw(history, evaluation.scorer, f"Predicting {settings.target} in {file.name}", plot)
    print(json.dumps(summary_object(evaluation)) if as_json else "\n".join(summary_lines(evaluation)))
