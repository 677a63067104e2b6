"""LightGBM as most teams run it: its defaults and `reg_lambda=1`, fitted again on a schedule. One thread."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

BLOCKS = 20


def read_frame(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    features = frame.iloc[:, :-1]
    text = features.select_dtypes(exclude="number").columns
    return features.astype(dict.fromkeys(text, "category")), frame.iloc[:, -1]


def fitted_answers(x: pd.DataFrame, y: pd.Series, task: str, known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """[asked rows, 1] numbers, or [asked rows, sorted classes] probabilities."""
    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    model = kind(reg_lambda=1, n_jobs=1, verbose=-1).fit(x.iloc[known], y.iloc[known])
    if task == "regression":
        return model.predict(x.iloc[asked])[:, np.newaxis]
    classes = np.unique(y)
    answers = np.zeros((len(asked), len(classes)))
    answers[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(x.iloc[asked])
    return answers


def refitted_answers(x: pd.DataFrame, y: pd.Series, task: str, delay: int) -> np.ndarray:
    """The answers to the rows after the first fifth."""
    blocks = np.array_split(np.arange(len(y) // 5, len(y)), BLOCKS)
    answers = [fitted_answers(x, y, task, np.arange(block[0] - delay), block) for block in blocks]
    return np.concatenate(answers)
