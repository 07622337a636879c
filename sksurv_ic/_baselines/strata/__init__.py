"""Stratified models: a baseline for each stratum, under shared coefficients.

`fitter` wraps any fitter to give it strata. `joint` and `joint_maximum` fit the strata together
when each baseline has few parameters, and `shared_frailty` is their likelihood if a cluster's
frailty spans several strata. `small_strata` refuses designs whose strata are too small.
"""
