"""Cross-validate every estimator that applies, on real and simulated data, and draw the ranking.

The cohort and grouped models need other kinds of data.
"""

import warnings

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sksurv_ic as ic
from sksurv_ic.datasets import load_hiv_denmark, make_nonlinear
from sksurv_ic.exceptions import IdentifiabilityWarning
from sksurv_ic.metrics import log_likelihood_scorer

# Not every model suits every data set; the ranking will show it.
warnings.simplefilter("ignore", IdentifiabilityWarning)

models = {
    "Turnbull (no features)": ic.Turnbull(),
    "Mixture (no features)": ic.GeneralizedExponentialMixture(method="mle", random_state=0),
    "Weibull": ic.ParametricSurvival(),
    "Semiparametric": ic.SemiparametricSurvival("po"),
    "Bernstein": ic.BernsteinSurvival(),
    "Bernstein, lasso": make_pipeline(
        StandardScaler(), ic.BernsteinSurvival(alpha=0.02, l1_ratio=1)
    ),
    "Additive hazards": ic.AdditiveHazardsSurvival(),
    "Cure": ic.MixtureCureSurvival(),
    "Boosted trees": ic.BoostedSurvival(random_state=0),
}
data = {
    "HIV in Denmark": load_hiv_denmark(),
    "Simulated, non-linear": make_nonlinear(900, n_features=6, random_state=0),
}
folds = KFold(3, shuffle=True, random_state=0)

figure, panels = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for (title, (X, y)), axes in zip(data.items(), panels, strict=True):
    scores = pd.DataFrame(
        {
            name: cross_val_score(model, X, y, cv=folds, scoring=log_likelihood_scorer)
            for name, model in models.items()
        }
    )
    ranking = scores.mean().sort_values()
    print(f"{title}: held-out log-likelihood per row\n{ranking[::-1].round(3).to_string()}\n")
    # All models see the same folds, so differences within a fold are what counts.
    behind = scores.sub(scores[ranking.index[-1]], axis=0)[ranking.index]
    axes.errorbar(behind.mean(), behind.columns, xerr=behind.sem(), fmt="o")
    axes.set(title=title, xlabel="Log-likelihood per row, less the best model's")
figure.savefig("rank_models.png", dpi=120)
print("Saved rank_models.png")
