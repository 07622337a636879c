"""Competing risks and illness-death models.

Every subject begins in the *first state*, and leaves it by one of several *exits*: the causes of a
competing-risks model, or illness and death. Each transition has proportional hazards of its own.
The time of the exit is seen only to an interval, so the likelihood integrates over it.

In the order in which to read them, the modules are:

    states, model                    the transitions, and their hazards
    routes, quadrature               the integrals in each row's probability, and their nodes
    terms, likelihood                the log-likelihood on those nodes, and its derivatives
    problem, fit                     the smooth fit
    penalty                          what an elastic net needs to know of the transitions
    episodes                         features that change over time
    proportionality                  the test of proportional hazards
    masses, step_incidences,
    npmle, npmle_intervals           the nonparametric fit of competing risks
    probabilities                    the predicted probability of each state and exit
    deaths                           overall survival, and the survival of the ill
    estimator, competing_risks,
    illness_death                    the estimators
"""
