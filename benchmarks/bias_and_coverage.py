"""Bias, and the coverage of 95% intervals, for every estimator that has them."""

from simulation import main
from studies import (
    changing,
    cohort,
    derived,
    intervals,
    mixture,
    ordinary,
    outbreak,
    sampling,
    sparse,
    split_plot,
    strata,
)

if __name__ == "__main__":
    groups = (
        intervals,
        sparse,
        sampling,
        derived,
        ordinary,
        outbreak,
        strata,
        changing,
        cohort,
        split_plot,
        mixture,
    )
    main({name: study for group in groups for name, study in group.STUDIES.items()}, __doc__)
