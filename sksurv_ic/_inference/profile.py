"""Intervals and p-values from the profile likelihood, where Wald's would mislead.

Wald's interval assumes that the log-likelihood is quadratic. That fails with very few events in a
group, under separation, or under proportional odds with late entry. The profile likelihood needs
no such assumption, but each of its values takes a refit. So it is used only where it is needed.

Take a contrast c of the coefficients, scaled to have a standard error of 1. Hold c @ coef at a
distance `move` from its estimate, and maximise over all other parameters. The *likelihood root* is

    r(move) = sqrt(2 · (overall maximum - constrained maximum) / dispersion),

where both maxima include the fit's priors. If the log-likelihood is quadratic, r(move) = |move|.
The bounds of a profile interval are the moves at which r equals the normal critical value.

Coefficients and contrasts here belong to the whitened features, as the fitter sees them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from .._data.sample import Sample
from .._likelihood.penalties import ConstraintPenalty
from .._typing import Array
from .._utils.saving import Savable, Withheld
from .._utils.slices import row_slices
from .bounds import normal_critical
from .chi_squared import ChiSquaredTest

if TYPE_CHECKING:
    from .result import Result

# Unless one standard error changes the log of some row's information by more than this, the
# log-likelihood is near enough to quadratic, and no refit is needed to tell.
_NEGLIGIBLE_CHANGE = 0.4

# Otherwise the likelihood root is checked this many standard errors away, at Wald's 95% bounds.
_CHECKED_MOVE = 1.96

# The log-likelihood is far from quadratic if the root there misses that value by this share.
_TOLERATED_MISS = 0.22

# A contrast is held by a normal prior whose standard deviation is this many standard errors. It
# then falls short of its move by about the square of this share.
_CONSTRAINT_SD = 0.003

# A bound is found to within this many standard errors.
_BOUND_TOLERANCE = 1e-3

# The search for a bound gives up once it has gone this many standard errors.
_FURTHEST_MOVE = 64.0

# A saved model can give its profile intervals at these confidence levels.
SAVED_LEVELS = (0.9, 0.95, 0.99)

# A function that returns the maximum of the log-likelihood and its priors, under a constraint on
# the coefficients. For None it returns the overall maximum.
type ConstrainedMaximum = Callable[[ConstraintPenalty | None], float]


@dataclass(frozen=True)
class Profile(Savable):
    """The profile likelihood of a fit's coefficients.

    It holds the training rows, and refits them only once a table or a test is asked for. It
    remembers what it has found, so that the same tables need no rows a second time.

    Attributes
    ----------
    maximum : ConstrainedMaximum
        The function that refits the model under a constraint.
    coef : ndarray of shape (coefficients,)
        The estimates.
    root : ndarray of shape (coefficients, k)
        A root of their covariance, which is ``root @ root.T``.
    X : ndarray of shape (rows, coefficients)
        The training features times the effect's steepness. Multiplied by a change of the
        coefficients, it gives about the change in the log of each row's information.
    on_a_ridge : bool
        Whether the likelihood may have a nearly flat ridge, as under proportional odds with
        truncation. Wald's standard errors can then be too large.
    dispersion : float
        The number by which likelihood ratio statistics are divided.
    _known_roots : dict
        The likelihood roots that were found so far, by contrast and move.
    _known_verdicts : dict
        For each contrast that was checked, whether its profile is far from quadratic.
    """

    maximum: ConstrainedMaximum
    coef: Array
    root: Array
    X: Array
    on_a_ridge: bool
    dispersion: float = 1.0
    _known_roots: dict[bytes, float] = field(default_factory=dict)
    _known_verdicts: dict[bytes, bool] = field(default_factory=dict)

    @classmethod
    def where_needed(
        cls, result: Result, root: Array, sample: Sample, on_a_ridge: bool, dispersion: float
    ) -> Self | None:
        """Return the profile of a result, given a root of its coefficients' covariance.

        Return None if the model cannot be profiled, or if the standard errors are too small for
        the likelihood to bend within them. The estimator then need not keep the training rows.
        """
        steepness = result.steepness(sample)
        if not steepness:
            return None
        X = sample.features
        scaled_covariance = steepness**2 * root @ root.T
        largest_squared_change = max(
            np.vecdot(X[rows] @ scaled_covariance, X[rows]).max() for rows in row_slices(*X.shape)
        )
        if largest_squared_change <= _NEGLIGIBLE_CHANGE**2:
            return None
        maximum = result.constrained_maximum()
        if maximum is None:
            return None
        return cls(
            maximum=maximum,
            coef=result.coef,
            root=root,
            X=steepness * X,
            on_a_ridge=on_a_ridge,
            dispersion=dispersion,
        )

    def without_rows(self) -> Self:
        """Return a copy for saving, which can give only the answers that it has already found."""
        # This stands in for a value of any type, and raises an error when it is used.
        withheld: Any = Withheld(
            "profile likelihoods but those of its summary at 0.9, 0.95 or 0.99"
        )
        return replace(self, maximum=withheld, X=withheld)

    @property
    def has_rows(self) -> bool:
        """Whether the profile can refit, which it cannot once it was saved without its rows."""
        return not isinstance(self.X, Withheld)

    def amend_contrasts(
        self, table: pd.DataFrame, contrasts: Array, level: float, is_checked: Array
    ) -> pd.DataFrame:
        """Amend the checked rows of a table of the user's contrasts, and remember none of them.

        They may be made from training rows, which a saved model must not hold.
        """
        scratch = replace(
            self, _known_roots=dict(self._known_roots), _known_verdicts=dict(self._known_verdicts)
        )
        return scratch.amend(table, contrasts, level, np.flatnonzero(is_checked))

    def amend(
        self, table: pd.DataFrame, contrasts: Array, level: float, rows: Array | None = None
    ) -> pd.DataFrame:
        """Replace Wald's bounds, z and p-value by the profile's, in the rows that need it.

        `table` comes from `coefficient_table`, and describes ``contrasts @ coef``. It is changed in
        place and returned. Its ``attrs["profile"]`` lists the names of the changed rows. Only the
        positions in `rows` are checked, if it is given.
        """
        critical = normal_critical(level)
        amended_names = []
        names = table.index.tolist()
        estimates_and_errors = table[["coef", "se"]].to_numpy()
        for row in range(len(table)) if rows is None else rows:
            contrast = contrasts[row]
            estimate, standard_error = estimates_and_errors[row]
            if not self.needs_profile(contrast, standard_error):
                continue
            scaled_contrast = contrast / standard_error
            move_to_zero = -estimate / standard_error
            signed_root = np.sign(estimate) * self.likelihood_root(scaled_contrast, move_to_zero)
            lower = estimate + standard_error * self.bound(scaled_contrast, -critical)
            upper = estimate + standard_error * self.bound(scaled_contrast, critical)
            p_value = 2 * ndtr(-abs(signed_root))
            columns = table.columns.get_indexer(["lower", "upper", "z", "p_value"])
            table.iloc[row, columns] = (lower, upper, signed_root, p_value)
            amended_names.append(names[row])
        table.attrs["profile"] = amended_names
        return table

    def misleads_wald(self, contrasts: Array, errors: Array) -> bool:
        """Return whether `amend` would change any of these contrasts, given their errors."""
        return any(
            self.needs_profile(contrast, standard_error)
            for contrast, standard_error in zip(contrasts, errors, strict=True)
        )

    def test(self, contrasts: Array, deviation: Array, covariance: Array) -> ChiSquaredTest:
        """Test by the likelihood ratio that the contrasts lie `deviation` below their estimates.

        `contrasts` has a row for each hypothesis, and `covariance` is that of their estimates.
        Contrasts without variance are left out.
        """
        standard_errors = np.sqrt(np.diag(covariance))
        has_variance = standard_errors > 0
        standard_errors = standard_errors[has_variance]
        contrasts = contrasts[has_variance]
        moves = -deviation[has_variance] / standard_errors
        likelihood_root = self.likelihood_root(contrasts / standard_errors[:, None], moves)
        return ChiSquaredTest.of(likelihood_root**2, np.linalg.matrix_rank(contrasts))

    def bound(self, contrast: Array, z: float, limit: float = np.inf) -> float:
        """Return the move, with the sign of z, at which the likelihood root is ``abs(z)``.

        The move is in units of `contrast`, which are standard errors if that is scaled to have one
        of 1. If the root stays too small, the result has the size `limit`.
        """
        # Double the move until the bound is bracketed.
        inside = 0.0
        outside = np.clip(z, -limit, limit)
        while self.likelihood_root(contrast, outside) < abs(z):
            if abs(outside) >= min(limit, _FURTHEST_MOVE):
                return float(np.sign(z) * limit)
            inside = outside
            outside = np.clip(2 * outside, -limit, limit)

        def excess(move: float) -> float:
            """Return by how much the likelihood root exceeds its target. At 0 it needs no refit."""
            likelihood_root = self.likelihood_root(contrast, move) if move else 0.0
            return likelihood_root - abs(z)

        return brentq(excess, inside, outside, xtol=_BOUND_TOLERANCE)

    def likelihood_root(self, contrast: Array, move: Array | float) -> float:
        """Return the likelihood root when ``contrast @ coef`` is held `move` from its estimate.

        To hold several contrasts at once, pass a row and a move for each.
        """
        key = _cache_key(np.append(contrast, move))
        if key not in self._known_roots:
            held_value = contrast @ self.coef + move
            constraint = ConstraintPenalty(contrast / _CONSTRAINT_SD, held_value / _CONSTRAINT_SD)
            statistic = 2 * max(self._overall_maximum - self.maximum(constraint), 0.0)
            self._known_roots[key] = np.sqrt(statistic / self.dispersion)
        return self._known_roots[key]

    @cached_property
    def _overall_maximum(self) -> float:
        """The maximum without a constraint, found in the same way as those with one."""
        return self.maximum(None)

    def needs_profile(self, contrast: Array, standard_error: float) -> bool:
        """Return whether Wald's interval would mislead for a contrast, and remember the answer."""
        if np.isnan(standard_error) or standard_error <= 0:
            return False
        scaled_contrast = contrast / standard_error
        key = _cache_key(scaled_contrast)
        if key not in self._known_verdicts:
            self._known_verdicts[key] = self._is_far_from_quadratic(scaled_contrast)
        return self._known_verdicts[key]

    def _is_far_from_quadratic(self, contrast: Array) -> bool:
        """Check the profile of a contrast whose standard error is 1, at Wald's 95% bounds."""
        if isinstance(self.X, Withheld):
            self.X.refuse()
        # This is how all the coefficients follow when the contrast moves by one standard error.
        coef_change = self.root @ (contrast @ self.root)
        if np.abs(self.X @ coef_change).max() <= _NEGLIGIBLE_CHANGE:
            return False
        roots = [
            self.likelihood_root(contrast, -_CHECKED_MOVE),
            self.likelihood_root(contrast, _CHECKED_MOVE),
        ]
        ratios_to_wald = np.array(roots) / _CHECKED_MOVE
        misses_wald = np.abs(ratios_to_wald - 1).max() > _TOLERATED_MISS
        # A profile that is steeper on both sides is not skewed, but comes from a form of baseline
        # that is too stiff. Only on a ridge can it be the standard error that is too large.
        is_flatter_on_a_side = ratios_to_wald.min() < 1
        return bool(misses_wald and (is_flatter_on_a_side or self.on_a_ridge))


def _cache_key(numbers: Array) -> bytes:
    """Return a key that is the same for numbers that differ only by round-off."""
    # Adding zero turns -0.0 into 0.0.
    return (np.round(numbers, 9) + 0.0).tobytes()
