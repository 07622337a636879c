"""Reach the estimator inside a pipeline or a search."""

from typing import Any

import numpy as np
from sklearn.feature_selection import RFE
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def unwrap(model: Any, X: Any = None) -> tuple[Any, Any]:
    """The final estimator of a fitted search, pipeline or RFE, and ``X`` as it takes it.

    None of them forwards methods such as ``summary`` or ``predict_quantile``. They may be nested in
    any order; a plain estimator comes back as it is, and so does ``X=None``.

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
