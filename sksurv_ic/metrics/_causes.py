"""Say which event a metric is about, where y has several causes."""

from collections.abc import Collection

import numpy as np
from numpy.lib.recfunctions import drop_fields

from .._typing import Array
from ..target.rules import read_target


def read_one_event(y: object, fields: Collection[str], cause: str | None) -> Array:
    """A checked target without its causes, of which there may be several only with cause="any"."""
    if cause is not None and not (isinstance(cause, str) and cause == "any"):
        raise ValueError(
            f"cause must be 'any' or None; got {cause!r}. The metrics cannot yet score one cause "
            "among several. Compare competing-risks models by their score, the log-likelihood."
        )
    target = read_target(y, (*fields, "cause"))
    if "cause" not in (target.dtype.names or ()):
        return target
    causes = np.unique(target["cause"][target["cause"] != 0])
    if cause is None and len(causes) > 1:
        raise ValueError(
            f"y has the causes {causes.tolist()}, and a prediction may be for one of them or for "
            "all. Pass cause='any' if it is for an event of any cause, as those of predict and "
            "predict_survival_function are. One cause's incidence cannot be scored by this metric."
        )
    return drop_fields(target, "cause", usemask=False)
