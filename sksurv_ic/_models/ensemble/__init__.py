"""An ensemble that averages the survival curves of other models.

`estimator` fits the members, and `stacking` finds their weights.
`contestants` lets any estimator, pipeline or search be a member.

This is the one family of models that may import other families, which it does in `default_members`.
"""
