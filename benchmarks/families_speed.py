"""Time the Gompertz and generalized gamma fits beside the Weibull's, on interval-censored rows."""

import time

from studies.families import simulate

from sksurv_ic import ParametricSurvival

TRUTH = {"mu": 1.0, "sigma": 0.7, "Q": 0.5}

if __name__ == "__main__":
    for n in (300, 100_000):
        X, y = simulate(0, "aft", TRUTH, n=n)
        for distribution in ("weibull", "gompertz", "generalized_gamma"):
            seconds = []
            for _ in range(2):
                start = time.process_time()
                model = ParametricSurvival("aft", distribution).fit(X, y)
                seconds.append(time.process_time() - start)
            print(f"{n} rows, {distribution}: {min(seconds):.3f} s, {model.log_likelihood_:.2f}")
