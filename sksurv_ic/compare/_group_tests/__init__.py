"""Tests of whether groups differ, without a regression model.

Each test gives every group a score, which is like its observed minus its expected number of events,
and finds the scores' covariance under the null hypothesis. The modules are:

    logrank, gray    the public functions
    groups           reading the rows, their groups and their strata
    result           from the scores and their covariance to a p-value
    scores           the scores for one kind of event, from Turnbull's pooled curve
    risk_sets        the classical scores for one of several causes, on exact times
    cause_hazards    the scores for one cause's hazard, on interval-censored times
    incidences       the scores for one cause's incidence, on interval-censored times
"""
