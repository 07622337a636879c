"""Competing risks under features that change over time.

    history       what a subject's earlier episodes add to the likelihood
    incidences    the cumulative incidences along a path of features

The module `routes` cuts each integral at the changes, so that every node lies in one episode.
"""
