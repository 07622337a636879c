"""What a case-cohort study loses against the full cohort, and a cumulative incidence from it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sksurv_ic import SampledCohortSurvival
from sksurv_ic.datasets import load_mgus, load_wilms_tumour

everyone, y = load_wilms_tumour()
sampled, _ = load_wilms_tumour(case_cohort=True)
print(f"Wilms tumour: histology is known for {sampled['unfavourable'].count()} of {len(y)}")
fits = {
    "full cohort": SampledCohortSurvival().fit(everyone, y),
    "NPMLE": SampledCohortSurvival().fit(sampled, y),
    "weighted": SampledCohortSurvival(method="weighted", design="case_cohort").fit(sampled, y),
}
print(
    pd.concat({name: fit.summary()[["coef", "se"]] for name, fit in fits.items()}, axis=1).round(3)
)

X, y = load_mgus()
model = SampledCohortSurvival().fit(X, y)
patient, months = pd.DataFrame({"age": [70], "male": [1], "mspike": [1.5]}), np.arange(301)
incidence = model.predict_cumulative_incidence(patient, months)[0]
lower, upper = model.predict_cumulative_incidence_interval(patient, months, band=True)
figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
for cause, label in enumerate(["Malignancy", "Death before that"]):
    axes.step(months / 12, incidence[cause], where="post", label=label)
    axes.fill_between(months / 12, lower[0, cause], upper[0, cause], step="post", alpha=0.2)
axes.set(
    title="A man of 70 with monoclonal gammopathy",
    xlabel="Years",
    ylabel="Cumulative incidence, with 95% bands",
)
axes.legend(loc="upper left")
figure.savefig("case_cohort.png", dpi=120)
print("\nSaved case_cohort.png")
