"""Reach the estimator inside a pipeline or a search, and give those its predictions."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._core.categories import Categories

# The base of every search, which has no public name.
_SEARCH: Any = GridSearchCV.__base__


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


def _final_estimator(model: Any) -> Any:
    if isinstance(model, Pipeline):
        return _final_estimator(model[-1])
    if isinstance(model, _SEARCH):
        return _final_estimator(getattr(model, "best_estimator_", model.estimator))
    return _final_estimator(model.estimator) if isinstance(model, RFE) else model


def _forwarding(name: str) -> Any:
    def method(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        model, rows = unwrap(self, X)
        return getattr(model, name)(rows, *args, **options)

    method.__name__, method.__doc__ = name, f"Call ``{name}`` of the final estimator."
    return available_if(lambda self: hasattr(_final_estimator(self), name))(method)


def _forward_predictions(estimators: list[type]) -> None:
    """scikit-learn's wrappers know only its own methods, and have no hook for others."""
    names = {name for own in estimators for name in dir(own) if name.startswith("predict_")}
    for wrapper, name in product([Pipeline, _SEARCH, RFE], names):
        if name not in dir(wrapper):
            setattr(wrapper, name, _forwarding(name))
