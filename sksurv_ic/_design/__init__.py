"""Turn the user's X into the design matrix of numbers that the models fit.

- `features` validates X and has it coded, by `categories` or by `formula`.
- `categories` codes columns of labels as indicators, and `levels` holds one such column's levels.
- `formula` makes the columns that a formula describes.
- `columns` finds the column that a user means by a name or a position.
- `typed_rows` makes tables of rows that are written by hand, as dicts or lists.
- `strata` numbers the strata that some columns define.
- `whitening` centres, scales and decorrelates the coded columns for the optimiser.
"""
