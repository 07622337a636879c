"""Proportional hazards, proportional odds and accelerated failure times.

The Bernstein, parametric and semiparametric estimators differ only in their baseline. Their common
base is in estimator.py. Each of their options is a part with a module of its own: time_varying.py
and frailty.py. The penalty is in the folder base/penalty, since other families take it too.
"""
