"""Build and check the target ``y``.

``y`` is a NumPy structured array of shape (n_rows,). Each row says that an event time lies in
(left, right], and optional fields say how the row was observed. `fields` lists them all.

A ``y`` arrives in one of two ways, and both end in `validation.build_target`, which checks it:

- The user calls a *builder*, a method of `builders.IntervalSurv`. It collects its keywords in
  `options.BuilderOptions` and calls the module for its layout of table: `intervals` (a row per
  subject), `visits`, `episode_tables` or `life_table`.
- An estimator or a metric receives a finished array or a frame, and calls `rules.read_target`.

The other modules serve both ways. `columns`, `dates`, `time_scale` and `events` read one column
of the user's, and `causes` reads competing events by name or number. `round_off` merges times that
differ by floating-point error. `episodes` groups the rows of a subject whose features change over
time, and `recurrent` lets it have several events.
`reordered` guards against pairing a sorted ``y`` with an unsorted ``X``.
"""

from .builders import IntervalSurv

__all__ = ["IntervalSurv"]
