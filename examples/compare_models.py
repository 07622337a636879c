"""Does chemotherapy hasten breast retraction? Test it, rank the models and draw the curves."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_score

from sksurv_ic import BernsteinSurvival, ParametricSurvival, SemiparametricSurvival, Turnbull
from sksurv_ic.compare import logrank_test
from sksurv_ic.datasets import load_breast_cosmesis, load_channing_house

X, y = load_breast_cosmesis()
test = logrank_test(y, X["chemo"])
print(f"Log-rank test: chi-squared {test.statistic:.2f}, p = {test.p_value:.4f}\n")

models = {
    "Turnbull (no covariate)": Turnbull(),
    "Semiparametric PH": SemiparametricSurvival("ph"),
    "Semiparametric PO": SemiparametricSurvival("po"),
    "Bernstein PH": BernsteinSurvival("ph"),
    "Bernstein PO": BernsteinSurvival("po"),
    "Weibull AFT": ParametricSurvival("aft", "weibull"),
    "Log-normal AFT": ParametricSurvival("aft", "lognormal"),
}
folds = KFold(5, shuffle=True, random_state=0)
scores = {name: cross_val_score(model, X, y, cv=folds).mean() for name, model in models.items()}
print("Held-out log-likelihood per woman")
print(pd.Series(scores).sort_values(ascending=False).round(3).to_string(), "\n")

smooth = BernsteinSurvival("ph").fit(X, y)
print(smooth.summary().round(4))
print("Likelihood-ratio test:", smooth.likelihood_ratio_test(X, y, "chemo"), "\n")

# Entry times ride along in y, so late entry needs no option.
print("Channing House, where residents enter at various ages")
print(SemiparametricSurvival().fit(*load_channing_house()).summary().round(4))

months = np.linspace(0, 48, 193)
figure, panels = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for chemo, axes in enumerate(panels):
    turnbull = Turnbull().fit(None, y[X["chemo"] == chemo])
    lower, upper = turnbull.predict_survival_interval(None, months)
    steps = turnbull.predict_survival_function(None, times=months)
    axes.step(months, steps[0], where="post", label="Turnbull")
    axes.fill_between(months, lower[0], upper[0], step="post", alpha=0.2, label="95% intervals")
    curve = smooth.predict_survival_function(pd.DataFrame({"chemo": [chemo]}), times=months)
    axes.plot(months, curve[0], label="Bernstein PH")
    axes.set(title=["Radiotherapy alone", "With chemotherapy"][chemo], xlabel="Months")
panels[0].set(ylabel="Share without retraction", ylim=(0, 1.02))
panels[0].legend(loc="lower left")
figure.savefig("compare_models.png", dpi=120)
print("\nSaved compare_models.png")
