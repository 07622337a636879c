"""Fine-Gray regression: proportional hazards for the cumulative incidence of one cause.

`last_visits` replaces each competing event by the times at which its subject's follow-up could have
ended, with chances from the model in `dropout`. The ordinary proportional hazards fit then serves,
and `estimator` reports it.
"""
