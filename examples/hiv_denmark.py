"""Did a visit to the USA bring HIV seroconversion forward? Pick a model, then read and draw it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurv_ic import BernsteinSurvival, unwrap
from sksurv_ic.datasets import load_hiv_denmark

X, y = load_hiv_denmark()

# Centring alone keeps each coefficient in its column's own unit.
centre = StandardScaler(with_std=False).set_output(transform="pandas")
search = GridSearchCV(
    make_pipeline(centre, BernsteinSurvival()),
    {"bernsteinsurvival__model": ["po", "ph", "aft"]},
    cv=KFold(5, shuffle=True, random_state=0),
).fit(X, y)
print("Held-out log-likelihood per man")
for params, score in zip(*map(search.cv_results_.get, ["params", "mean_test_score"]), strict=True):
    print(f"  {params['bernsteinsurvival__model']:>3}: {score:.4f}")

men = pd.DataFrame({"us": [0, 1], "age": X["age"].median(), "pyr": X["pyr"].median()})
model, rows = unwrap(search, men)
meaning = {"po": "odds", "ph": "hazard", "aft": "time"}[model.model]
print(f"\nChosen: {model.model!r} of degree {model.degree_}; coef is a log {meaning} ratio")
print(model.summary().round(4))

days = np.linspace(1, model.unique_times_[-1], 200)
curves = model.predict_survival_function(rows, times=days)
lower, upper = model.predict_survival_interval(rows, days)
figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
for row, label in enumerate(["Never visited the USA", "Visited the USA"]):
    axes.plot(1981 + days / 365.25, curves[row], label=label)
    axes.fill_between(1981 + days / 365.25, lower[row], upper[row], alpha=0.2)
axes.set(
    title=f"Danish men aged {men['age'][0]:.0f} with {men['pyr'][0]:.0f} partners a year",
    xlabel="Year",
    ylabel="Share still HIV-negative, with 95% intervals",
)
axes.legend(loc="lower left")
figure.savefig("hiv_denmark.png", dpi=120)
print("\nSaved hiv_denmark.png")
