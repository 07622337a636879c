"""Other libraries' fits. Each takes (X, y), and returns its log-likelihood if it has one."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from timing import MOST_SECONDS

R_PROGRAM = """
suppressMessages(library({package}))
d <- read.csv("data.csv")
if (ncol(d) > 2) f <- reformulate(head(names(d), -2), quote(cbind(left, right)))
seconds <- system.time(fit <- {call})[["elapsed"]]
cat("", seconds, if (is.list(fit)) fit$mloglik else fit$llk)
"""


def as_table(X: Any, y: Any) -> pd.DataFrame:
    return pd.DataFrame(np.asarray(X)).add_prefix("x").assign(left=y["left"], right=y["right"])


def time_in_r(package: str, call: str, X: Any, y: Any) -> tuple[float, float]:
    """The seconds by R's own clock, and the log-likelihood."""
    with tempfile.TemporaryDirectory() as folder:
        as_table(X, y).to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "fit.R").write_text(R_PROGRAM.format(package=package, call=call))
        run = subprocess.run(
            ["Rscript", "fit.R"], cwd=folder, capture_output=True, text=True, timeout=MOST_SECONDS
        )
    if run.returncode:
        raise RuntimeError(run.stderr.strip())
    seconds, log_likelihood = map(float, run.stdout.split()[-2:])
    return seconds, log_likelihood


def fit_surpyval(name: str, options: dict[str, Any], X: Any, y: Any) -> float | None:
    import surpyval

    left, right = y["left"], y["right"]
    flags = np.select([left == right, np.isinf(right), left == 0], [0, 1, -1], 2)
    ends = np.column_stack([np.where(flags == -1, right, left), np.where(flags == 1, left, right)])
    data = {"x": ends if (flags == 2).any() else ends[:, 0], "c": flags}
    if X.shape[1]:
        data["Z"] = X
    if "entry" in y.dtype.names:
        data["tl"] = y["entry"]
    if "cause" in y.dtype.names:
        data["e"] = np.where(y["cause"] > 0, y["cause"], np.nan)
    if name == "DiscreteTimeRegression":
        data = {"x": ends[:, 1], "Z": X, "c": flags == 1, "n": y["count"]}
    options = {key: getattr(surpyval, v) if key == "dist" else v for key, v in options.items()}
    fitted = getattr(surpyval, name).fit(**data, **options)
    return getattr(fitted, "log_likelihood", None)


def fit_lifelines(name: str, options: dict[str, Any], X: Any, y: Any) -> float | None:
    import lifelines

    fitter = getattr(lifelines, name)(**options)
    if name == "KaplanMeierFitter":
        fitter.fit_interval_censoring(y["left"], y["right"])
    elif "cause" in y.dtype.names:
        for cause in np.unique(y["cause"][y["cause"] > 0]):
            table = as_table(X, y).assign(right=y["cause"] == cause)
            fitter.fit(table, "left", "right")
    else:
        fitter.fit_interval_censoring(as_table(X, y), "left", "right")
    return getattr(fitter, "log_likelihood_", None)
