"""A toxicity experiment with three tanks per dose, from its table of counts."""

import pandas as pd

from sksurv_ic import GroupedTimeSurvival, IntervalSurv
from sksurv_ic.plotting import SurvivalCurveDisplay

# Made-up counts of the living on days 0, 7, 14 and 21. Tank C2 was not counted on day 14.
tanks = {
    "A1": (0, [25, 24, 23, 21]),
    "A2": (0, [25, 25, 25, 24]),
    "A3": (0, [25, 22, 20, 17]),
    "B1": (1, [25, 22, 19, 15]),
    "B2": (1, [25, 24, 23, 21]),
    "B3": (1, [25, 20, 14, 11]),
    "C1": (2, [25, 17, 11, 5]),
    "C2": (2, [25, 22, None, 14]),
    "C3": (2, [25, 16, 8, 4]),
}
table = pd.DataFrame(
    [
        (tank, dose, 7 * week, n)
        for tank, (dose, alive) in tanks.items()
        for week, n in enumerate(alive)
    ],
    columns=["tank", "dose", "day", "alive"],
)
y, rows = IntervalSurv.from_life_table("day", "alive", table, cluster="tank", return_rows=True)
X = table[["dose"]].iloc[rows]

model = GroupedTimeSurvival().fit(X, y)
print(model.summary().round(4).to_string(), "\n")
print(model.split_plot_table().round(4), "\n")
print(f"Standard deviation between tanks: {model.cluster_sd_:.2f}")
high = pd.DataFrame({"dose": [2]})
print("A new tank at dose 2:", model.predict_survival_function(high, times=model.grid_).round(2))
print("Tank C2:             ", model.predict_cluster_survival(high, "C2", model.grid_).round(2))

careless = GroupedTimeSurvival().fit(X, y[["left", "right", "count"]])
print(f"Ignoring the tanks would give p = {careless.wald_test().p_value:.1g} for the dose")

display = SurvivalCurveDisplay.from_estimator(model, pd.DataFrame({"dose": [0, 1, 2]}))
display.ax_.set(xlabel="Day", ylabel="Alive, in a new tank")
display.figure_.savefig("tanks.png", dpi=100)
