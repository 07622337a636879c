"""Find early and late failures in right-censored times, few of which have a known kind."""

import matplotlib.pyplot as plt
import numpy as np

from sksurv_ic import GeneralizedExponentialMixture, IntervalSurv
from sksurv_ic.datasets import make_mixture

_, y = make_mixture(
    400, weights=[0.4, 0.6], shapes=[2, 8], rates=[2, 0.5], labelled=0.1, random_state=0
)
model = GeneralizedExponentialMixture().fit(None, y)
print(model.summary().assign(truth=[0.4, 0.6, 2, 8, 2, 0.5]).round(3))
print(f"Effective sample size: {model.effective_sample_size_:.0f}\n")
print(model.compare_with_exponential(y).round(1), "\n")

times = [0.5, 2.0, 4.0]
chances = model.predict_component_probabilities(IntervalSurv.from_arrays(times, times))
for time, chance in zip(times, chances[:, 0], strict=True):
    print(f"A failure at time {time} is of the early kind with chance {chance:.2f}")

grid = np.linspace(0.02, 8, 200)
density = model.predict_density_function(None, times=grid)[0]
kinds = model.predict_component_probabilities(IntervalSurv.from_arrays(grid, grid))
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
axes.stackplot(grid, density * kinds.T, labels=["Early failures", "Late failures"], alpha=0.8)
axes.set(xlabel="Time", ylabel="Density")
axes.legend()
figure.savefig("mixture.png", dpi=100)
