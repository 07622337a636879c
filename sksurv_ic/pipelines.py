"""Reach the estimator inside a pipeline or a search."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.feature_selection import RFE
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._core.categories import Categories


def unwrap(model: Any, X: Any = None) -> tuple[Any, Any]:
    """The final estimator of a fitted search, pipeline or RFE, and ``X`` as it takes it.

    None of them forwards methods such as ``summary`` or ``predict_quantile``. They may be nested in
    any order; a plain estimator comes back as it is, and so does ``X=None``. If a pipeline's
    steps hand on a bare array, the coefficients take the names that those steps know.

    Parameters
    ----------
    model : estimator
        A fitted estimator, pipeline, search or RFE.
    X : array-like of shape (n_samples, n_features), optional
        The features, as ``model`` takes them.

    Returns
    -------
    estimator : estimator
        The innermost fitted estimator.
    X : array-like or None
        The features after every step before it.
    """
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = X if X is None or step is None or step == "passthrough" else step.transform(X)
        _pass_names_on(model)
        return unwrap(model[-1], X)
    if isinstance(model, RFE):
        # Its estimator was fitted without column names.
        X = None if X is None else model.transform(X)
        return unwrap(model.estimator_, np.asarray(X) if hasattr(X, "columns") else X)
    if hasattr(model, "cv_results_") and hasattr(model, "refit"):
        if not hasattr(model, "best_estimator_"):
            raise ValueError("The search was run with refit=False, so it holds no fitted model.")
        return unwrap(model.best_estimator_, X)
    return model, X


def _pass_names_on(pipeline: Pipeline) -> None:
    model = pipeline[-1]
    coding = getattr(model, "_categories", None)
    unnamed = len(pipeline) > 1 and not hasattr(model, "feature_names_in_")
    if unnamed and isinstance(coding, Categories) and coding.names:
        with suppress(AttributeError):  # a step need not know its names
            model._categories = replace(coding, names=list(pipeline[:-1].get_feature_names_out()))
            model.coef_names_ = np.array(model._categories.coded_names, dtype=object)
