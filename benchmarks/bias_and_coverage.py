"""Bias, and the coverage of 95% intervals, for every estimator that has them."""

from simulation import main
from studies import cohort, intervals, mixture, split_plot

if __name__ == "__main__":
    main(intervals.STUDIES | cohort.STUDIES | split_plot.STUDIES | mixture.STUDIES, __doc__)
