"""Two analyses of a time whose origin is known only to a window."""

import matplotlib.pyplot as plt
import numpy as np

from sksurv_ic import MixtureCureSurvival, ParametricSurvival
from sksurv_ic.datasets import load_h1n1_incubation, make_cure

X, y = load_h1n1_incubation()
print("The incubation period of H1N1 influenza, in days")
for distribution in ("lognormal", "gamma", "weibull"):
    model = ParametricSurvival(distribution=distribution).fit(X, y)
    median, late = model.predict_quantile(None, [0.5, 0.95])[0]
    print(f"  {distribution:>9}: median {median:.2f}, 95% by {late:.2f}, AIC {model.aic_:.1f}")

X, y, truth = make_cure(1000, origin_window=1.6, return_truth=True, random_state=0)
cure = MixtureCureSurvival().fit(X, y)
print("\nA simulated cured group")
print(cure.summary().assign(truth=[*truth.incidence, *truth.coef]).round(3))

rows, times = np.array([[-1.0, 0.0], [1.0, 0.0]]), np.linspace(0, 10, 200)
curves = cure.predict_survival_function(rows, times=times)
lower, upper = cure.predict_survival_interval(rows, times)
figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
for row, cured in enumerate(cure.predict_cure_probability(rows)):
    axes.plot(times, curves[row], label=f"x0 = {rows[row, 0]:+.0f}: {cured:.0%} cured")
    axes.fill_between(times, lower[row], upper[row], alpha=0.2)
axes.plot(times, truth.survival(rows, times).T, "k:", label=["Truth", None])
axes.set(xlabel="Time since the origin", ylabel="Share without the event", ylim=(0, 1.02))
axes.legend()
figure.savefig("cure.png", dpi=120)
print("\nSaved cure.png")
