"""Fitted curves, and the quantiles, means and scores that follow from them.

Start with `conditional.ConditionalCurves`, by which every estimator predicts and scores. It wraps
any `Curves`, which give a cumulative hazard and a log hazard for rows of features. `strata`,
`paths`, `varying`, `averaged` and `table` hold further kinds of curves. `crossings` finds their
quantiles, and `restricted_mean` the areas under them. `landmarks` conditions them on no event by a
later time.
"""
