"""Did a visit to the USA bring HIV seroconversion forward? Pick a model, then read and draw it."""

import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurv_ic import BernsteinSurvival, unwrap
from sksurv_ic.datasets import load_hiv_denmark
from sksurv_ic.plotting import SurvivalCurveDisplay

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
model, _ = unwrap(search)
meaning = {"po": "odds", "ph": "hazard", "aft": "time"}[model.model]
print(f"\nChosen: {model.model!r} of degree {model.degree_}; coef is a log {meaning} ratio")
print(model.summary().round(4))

labels = ["Never visited the USA", "Visited the USA"]
display = SurvivalCurveDisplay.from_estimator(search, men, labels=labels)
display.ax_.set(
    title=f"Danish men aged {men['age'][0]:.0f} with {men['pyr'][0]:.0f} partners a year",
    xlabel="Days since the start of 1981",
    ylabel="HIV-negative, with 95% intervals",
    ylim=(0.5, 1.01),
)
display.figure_.set_size_inches(7, 3)
display.figure_.savefig("hiv_denmark.png", dpi=100)
print("\nSaved hiv_denmark.png")
