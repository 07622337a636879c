"""The estimators, one family to a file or folder."""
