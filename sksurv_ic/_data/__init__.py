"""The rows that a fit or a score works on.

Start with `sample.Sample`, which holds the features, intervals and weights of the subjects.
`recording.read_sample` builds one from the user's data, and reads rounded times as intervals with
the help of `ties`. `episodes` and `subjects` deal with features that change over time, and
`periods` with recurrent events and weights that change.
"""
