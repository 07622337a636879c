"""Type aliases for arrays, and for the arguments that users pass."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

# A NumPy array of any shape and element type. Docstrings give the shapes.
type Array = NDArray[Any]

# A pandas frame. The package also reads a polars frame wherever it reads one of these.
type Table = pd.DataFrame

# The features X: an array, a sparse matrix or a frame. None stands for no features.
type Features = ArrayLike | Table | sparse.sparray | None

# Rows of features as people type them: a table, a flat list or Series for one row, or a dict with
# the value or values of each feature.
type TypedRows = Features | Mapping[str, object]

# The target y: a structured array from IntervalSurv or scikit-survival, or a frame of its fields.
type Target = Array | Table

# One or more columns of X, by name, by position or by a mask.
type Columns = Hashable | Sequence[Hashable] | Array

# The subject and the start of each row of X, when the features change over time.
type EpisodeTable = Array | Table | Mapping[str, ArrayLike]

# A seed, as scikit-learn takes it.
type RandomState = int | np.random.RandomState | None
