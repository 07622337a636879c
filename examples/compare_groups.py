"""Does chemotherapy hasten breast retraction? Test it, and draw the curves."""

import matplotlib.pyplot as plt
import pandas as pd

from sksurv_ic import BernsteinSurvival, SemiparametricSurvival
from sksurv_ic.compare import logrank_test
from sksurv_ic.datasets import load_breast_cosmesis, load_channing_house
from sksurv_ic.plotting import SurvivalCurveDisplay, TurnbullDisplay

X, y = load_breast_cosmesis()
test = logrank_test(y, X["chemo"])
print(f"Log-rank test: chi-squared {test.statistic:.2f}, p = {test.p_value:.4f}\n")

smooth = BernsteinSurvival("ph").fit(X, y)
print(smooth.summary().round(4))
print("Likelihood-ratio test:", smooth.likelihood_ratio_test(X, y, "chemo"), "\n")

# Entry times ride along in y, so late entry needs no option.
print("Channing House, where residents enter at various ages")
print(SemiparametricSurvival().fit(*load_channing_house()).summary().round(4))

figure, panels = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for chemo, axes in enumerate(panels):
    TurnbullDisplay.from_target(y[X["chemo"] == chemo], label="Turnbull", ax=axes)
    woman = pd.DataFrame({"chemo": [chemo]})
    SurvivalCurveDisplay.from_estimator(smooth, woman, labels="Bernstein PH", ax=axes)
    axes.set(title=["Radiotherapy alone", "With chemotherapy"][chemo], xlabel="Months")
figure.savefig("compare_groups.png", dpi=120)
print("\nSaved compare_groups.png")
