"""The classifier for tables as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from recsys.arrays import Floats
from recsys.classify.examples import Examples
from recsys.classify.labels import Target, read_groups
from recsys.classify.networks import sigmoid
from recsys.classify.report import validation_metrics, verdict
from recsys.classify.settings import FitSettings, RowSettings, ThresholdRule
from recsys.classify.training import train
from recsys.errors import InputError
from recsys.fairness.methods.names import MethodName
from recsys.io.tables import Table, table_of
from recsys.metrics.criteria import Criterion
from recsys.progress import log
from recsys.tabular.inputs import TableInputs


class FairClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]  # scikit-learn has no types.
    """A fair binary classifier. The parameters mean what `faircda fit`'s options do.

    X may hold text and missing values. A pandas `category` column is read as categories even if they are
    numbers. The larger of the two classes is the positive one. After `fit`, `validation_` holds the
    metrics on validation rows.
    """

    def __init__(
        self,
        criterion: Criterion = "eo",
        *,
        method: MethodName = "fair-cda",
        max_gap: float | None = None,
        strength: float | None = None,
        threshold: ThresholdRule = "auto",
        folds: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.criterion = criterion
        self.method = method
        self.max_gap = max_gap
        self.strength = strength
        self.threshold = threshold
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any) -> Self:
        """`sensitive_features` has one column, or several for intersections. None or NaN is "not known"."""
        settings, frame, y = self._settings(), self._frame(X, reset=True), column_or_1d(y, warn=True)
        sensitive = pd.DataFrame(sensitive_features).rename(columns=str)
        check_consistent_length(frame, y, sensitive)
        if pd.isna(y).any() or len(classes := np.unique(y)) != 2:
            raise ValueError(f"y must have two classes and no missing value. It has {pd.unique(y)[:5]}.")
        table, columns = _table("X", frame), list(sensitive.columns)
        try:
            group, names = read_groups(_table("sensitive_features", sensitive), columns)
            inputs = TableInputs.inferred(table, table.names, list(frame.select_dtypes("category").columns))
            examples = Examples(
                "X", inputs, inputs.encode(table, RowSettings()), y == classes[1], group, names
            )
            fitted = train(examples, settings)
        except InputError as error:
            raise ValueError(str(error)) from None
        text, good = verdict(fitted, names)
        if not good:
            log.warning("%s", text)
        self.classes_ = classes
        self.classifier_ = fitted.classifier(examples, Target("y", str(classes[1]), columns))
        self.validation_ = validation_metrics(fitted, fitted.chosen.model)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Above 0 for the rows that `predict` accepts."""
        return self._logits(X) - self.classifier_.rule.threshold

    def predict(self, X: Any) -> Any:
        accepted = self.decision_function(X) > 0
        return self.classes_[accepted.astype(int)]

    def predict_proba(self, X: Any) -> Floats:
        """`predict` cuts these at the threshold that was chosen on validation, which is seldom 0.5."""
        score = sigmoid(self._logits(X))
        return np.stack([1 - score, score], axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _logits(self, X: Any) -> Floats:
        check_is_fitted(self, "classifier_")
        try:
            x = self.classifier_.encode(_table("X", self._frame(X, reset=False)), RowSettings())
        except InputError as error:
            raise ValueError(str(error)) from None
        return self.classifier_.rule.logits(x)

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if not sparse.issparse(X) and np.ndim(X) != 2:
            raise ValueError(f"X must have rows and columns, and its shape is {np.shape(X)}.")
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else X).infer_objects()
        names = getattr(self, "feature_names_in_", [f"x{number}" for number in range(frame.shape[1])])
        return frame.set_axis(list(names), axis=1)

    def _settings(self) -> FitSettings:
        given = self.get_params()
        state = given.pop("random_state")
        seed = state if isinstance(state, int) else int(check_random_state(state).randint(2**31))
        try:
            return FitSettings(**given, seed=seed)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{first['loc'][0]} is {first['input']!r}: {first['msg']}.") from None


def _table(source: str, frame: pd.DataFrame) -> Table:
    return table_of(source, {str(name): column for name, column in frame.items()})
