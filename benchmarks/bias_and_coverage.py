"""Bias, and the coverage of 95% intervals, for every estimator that has them."""

from simulation import main
from studies import (
    changing,
    cohort,
    conditional,
    crossed,
    cutoffs,
    derived,
    families,
    hard,
    imperfect_tests,
    intervals,
    missing,
    mixture,
    ordinary,
    outbreak,
    ratios,
    recurrent,
    sampling,
    sparse,
    split_plot,
    states,
    strata,
)

if __name__ == "__main__":
    groups = (
        intervals,
        sparse,
        hard,
        imperfect_tests,
        sampling,
        derived,
        ordinary,
        outbreak,
        strata,
        changing,
        states,
        cohort,
        split_plot,
        mixture,
        conditional,
        crossed,
        cutoffs,
        families,
        missing,
        ratios,
        recurrent,
    )
    main({name: study for group in groups for name, study in group.STUDIES.items()}, __doc__)
