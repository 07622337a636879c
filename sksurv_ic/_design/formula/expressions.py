"""Compute a factor's values by walking its syntax tree.

A factor is the text of a Python expression; see `syntax`. It is parsed but never run. Only the
kinds of node that this module lists can be computed, and functions come only from fixed tables, so
a formula cannot run any other code. Whoever extends the language must keep it so.

A node can be read in three ways: as numbers, as labels, or as an option of a function, such as a
spline's knots. Each value depends on its own row and on what the transforms learnt in training, and
on nothing else.
"""

import ast
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..._typing import Array
from ...exceptions import UnseenLevelWarning, first_few, refuse_rows, warn
from ...target.columns import as_labels, as_text, label_text, to_numbers
from ..categories import title_of
from ..columns import MISSING_VALUE_ADVICE
from .basis import Basis, TrainingValues, Transform
from .contrasts import contrast_constructor
from .functions import FUNCTIONS, LANGUAGE_SUMMARY, OPERATORS, refuse_function
from .syntax import CONSTANTS, CONTRASTS, column_name, label_of
from .transforms import TRANSFORMS

_UNREADABLE_NUMBER_ADVICE = (
    "Write numbers like 1234.5. Labels can be compared only by ==, != and in, as in "
    "I(stage in ['III', 'IV'])."
)


class Rows(NamedTuple):
    """The rows of X for which a formula is computed.

    Attributes
    ----------
    columns : mapping of str to Series or ndarray
        The columns by name, as the user gave them.
    n_rows : int
        Their length.
    nan_allowed : bool
        Whether the estimator takes missing values. If not, they are refused when they are read.
    """

    columns: Mapping[str, object]
    n_rows: int
    nan_allowed: bool


@dataclass
class Interpreter:
    """Computes the nodes of one factor's syntax tree for some rows.

    Attributes
    ----------
    rows : Rows
        The data.
    transforms : dict of str to Transform
        The fitted transforms, by the text of their calls. In training, new ones are added.
    weights : ndarray of shape (rows,), or None
        The rows' weights in training. None means that the formula has been fitted already.
    max_features : int
        In training, the largest number of columns that a transform may make.
    missing : ndarray of bool, of shape (rows,)
        The rows that lack a value in any column that has been read so far.
    """

    rows: Rows
    transforms: dict[str, Transform]
    weights: Array | None = None
    max_features: int = 0
    missing: Array = field(init=False)

    def __post_init__(self) -> None:
        """Start with no row marked as missing."""
        self.missing = np.zeros(self.rows.n_rows, dtype=bool)

    def basis(self, node: ast.expr) -> Basis:
        """Return the one or more columns of numbers that a whole factor stands for."""
        if isinstance(node, ast.Call) and function_name(node) in TRANSFORMS:
            return self._apply_transform(node)
        return Basis(self.row_numbers(node))

    def row_numbers(self, node: ast.expr) -> Array:
        """Return a node's values as floats of shape (rows,), with a constant repeated."""
        return np.broadcast_to(self.numbers(node), self.rows.n_rows)

    def numbers(self, node: ast.expr) -> Array:
        """Return a node's values as floats of shape (rows,), or of shape () for a constant."""
        name = column_name(node)
        if name is not None:
            values = to_numbers(self.rows.columns[name], title_of(name), _UNREADABLE_NUMBER_ADVICE)
            self._record_missing(np.isnan(values), name)
            return values
        match node:
            case ast.Constant(bool(number) | int(number) | float(number)):
                return np.array(float(number))
            case ast.Name() | ast.Attribute() if ast.unparse(node) in CONSTANTS:
                return np.array(CONSTANTS[ast.unparse(node)])
            case ast.UnaryOp(operator, operand):
                return _apply(OPERATORS[type(operator)], self.numbers(operand))
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return _apply(OPERATORS[type(operator)], self.numbers(left), self.numbers(right))
            case ast.BoolOp(operator, operands):
                conditions = [self.numbers(operand) for operand in operands]
                return _combine(OPERATORS[type(operator)], conditions)
            case ast.Compare():
                return self._compare_chain(node)
            case ast.Call():
                return self._call_function(node)
        raise ValueError(f"{_label(node)} cannot be computed as a number. {LANGUAGE_SUMMARY}")

    def labels(self, node: ast.expr) -> pd.Series:
        """Return a node's values as labels, one for each row. A categorical column stays one."""
        name = column_name(node)
        if name is not None:
            labels = as_labels(self.rows.columns[name], title_of(name))
            self._record_missing(labels.isna().to_numpy(), name)
            return labels
        match node:
            case ast.Constant(str(text)):
                return pd.Series(text, index=range(self.rows.n_rows), dtype=object)
            case ast.Call(args=[condition, if_true, if_false]) if gives_text(node):
                flags = self.row_numbers(condition)
                chosen = self._texts(if_true).where(flags != 0, self._texts(if_false))
                return chosen.mask(np.isnan(flags))
        # Adding zero makes -0.0 and 0.0 one label.
        values = pd.Series(self.row_numbers(node) + 0.0)
        if isinstance(node, ast.Compare | ast.BoolOp):
            return values.map({0.0: "False", 1.0: "True"})
        return values

    def option(self, node: ast.expr) -> object:
        """Return the value of a function's option, which must not depend on the rows.

        It is a constant, contrasts, or a list or dict of options. R's c() makes a list too.
        """
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
                return [self.option(item) for item in items]
            case ast.Dict(keys, values) if None not in keys:  # a key of None stands for **
                pairs = zip(filter(None, keys), values, strict=True)
                return {self.option(key): self.option(value) for key, value in pairs}
            case ast.Name() | ast.Attribute() if ast.unparse(node) in CONTRASTS:
                return contrast_constructor(ast.unparse(node))()
            case ast.Call() if function_name(node) in CONTRASTS:
                return self.call_with_options(contrast_constructor(function_name(node)), node)
        number = self.numbers(node)
        if number.ndim > 0:
            raise ValueError(f"{_label(node)} must be the same for all rows, such as a number.")
        return float(number)

    def call_with_options[Result](
        self, function: Callable[..., Result], call: ast.Call, *leading: object
    ) -> Result:
        """Call one of the language's own functions with the options that are written in `call`.

        The `leading` values take the place of the call's first arguments, which are data.
        """
        positional = [self.option(argument) for argument in call.args[len(leading) :]]
        keywords = {str(keyword.arg): self.option(keyword.value) for keyword in call.keywords}
        try:
            return function(*leading, *positional, **keywords)
        except TypeError as error:
            option_names = list(inspect.signature(function).parameters)[len(leading) :]
            raise ValueError(
                f"{function_name(call)}() cannot use these settings. It takes {option_names}."
            ) from error

    def _texts(self, node: ast.expr) -> pd.Series:
        """Return a node's labels as text."""
        return as_text(self.labels(node), "A label")

    def _record_missing(self, is_missing: Array, name: str) -> None:
        """Mark the rows in which the column `name` is missing, or refuse them."""
        if not self.rows.nan_allowed:
            refuse_rows(is_missing, f"{title_of(name)} is missing", MISSING_VALUE_ADVICE)
        self.missing |= is_missing

    def _call_function(self, call: ast.Call) -> Array:
        """Return the value of a call that gives one column, and refuse any other call."""
        name = function_name(call)
        if name in TRANSFORMS:
            values = self._apply_transform(call).values
            if values.ndim == 1:
                return values
        if name in TRANSFORMS or name in ("C", "factor"):
            raise ValueError(f"{name}() makes several columns, so it must be a factor of its own.")
        if name == "I" and len(call.args) == 1 and not call.keywords:
            return self.numbers(call.args[0])
        if name == "np.isin" and len(call.args) == 2 and not call.keywords:
            return self._compare(call.args[0], ast.In(), call.args[1])

        plain_name = name.removeprefix("np.")
        if plain_name not in FUNCTIONS:
            refuse_function(name)
        arguments = [self.numbers(argument) for argument in call.args]
        if plain_name == "round" and len(arguments) == 1:
            arguments.append(np.array(0.0))  # the default number of decimals
        n_arguments = FUNCTIONS[plain_name].n_arguments
        if call.keywords or len(arguments) != n_arguments:
            raise ValueError(f"{name}() takes its arguments by position, and needs {n_arguments}.")
        return _apply(plain_name, *arguments)

    def _compare_chain(self, chain: ast.Compare) -> Array:
        """Return whether every link holds in a chain of comparisons, such as 40 < age <= 60."""
        neighbours = pairwise([chain.left, *chain.comparators])
        links = [
            self._compare(left, operator, right)
            for operator, (left, right) in zip(chain.ops, neighbours, strict=True)
        ]
        return _combine("logical_and", links)

    def _compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Array:
        """Return 1 where a comparison holds, 0 where it fails, and NaN where a side is missing."""
        if isinstance(operator, ast.NotIn):
            return 1 - self._compare(left, ast.In(), right)
        if isinstance(operator, ast.In):
            match right:
                case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items) if items:
                    matches = [self._compare(left, ast.Eq(), item) for item in items]
                    return _combine("logical_or", matches)
        if isinstance(operator, ast.Eq | ast.NotEq) and self._compares_labels(left, right):
            left_texts = self._texts(left)
            right_texts = self._texts(right)
            self._warn_of_unknown_label(left, right)
            if isinstance(operator, ast.Eq):
                holds = left_texts.eq(right_texts)
            else:
                holds = left_texts.ne(right_texts)
            return np.where(left_texts.isna() | right_texts.isna(), np.nan, holds)
        if type(operator) not in OPERATORS:
            raise ValueError("Compare with ==, !=, <, <=, > or >=, or with a list, as x in [1, 2].")
        return _apply(OPERATORS[type(operator)], self.numbers(left), self.numbers(right))

    def _compares_labels(self, left: ast.expr, right: ast.expr) -> bool:
        """Return whether a side is text, or both are columns of which one is not numeric."""
        if gives_text(left) or gives_text(right):
            return True
        if column_name(left) is None or column_name(right) is None:
            return False
        return not all(is_numeric_dtype(self.labels(side)) for side in (left, right))

    def _warn_of_unknown_label(self, left: ast.expr, right: ast.expr) -> None:
        """Warn in training if a column is compared with a label that it lacks, as by a typo."""
        name = column_name(left)
        if self.weights is None or name is None or not isinstance(right, ast.Constant):
            return
        known_labels = as_text(self.labels(left).astype("category").cat.categories, name)
        if label_text(right.value) not in set(known_labels):
            warn(
                f"The formula compares {title_of(name)} with {right.value!r}, but its labels are "
                f"{first_few(known_labels)}.",
                UnseenLevelWarning,
            )

    def _apply_transform(self, call: ast.Call) -> Basis:
        """Return a transform's columns, which are NaN in the rows where its argument is not finite.

        In training, a transform is fitted when its call is first met.
        """
        if not call.args:
            raise ValueError(f"{function_name(call)}() needs a column as its first argument.")
        x = self.row_numbers(call.args[0])
        is_finite = np.isfinite(x)
        call_text = ast.unparse(call)
        if self.weights is not None and call_text not in self.transforms:
            is_used = is_finite & (self.weights > 0)
            if not is_used.any():
                raise ValueError(f"No row has a value for {_label(call)}.")
            training = TrainingValues(x[is_used], self.weights[is_used], self.max_features)
            fit_transform = TRANSFORMS[function_name(call)]
            self.transforms[call_text] = self.call_with_options(fit_transform, call, training)
        basis = self.transforms[call_text](x[is_finite])
        values = np.full((self.rows.n_rows, *basis.values.shape[1:]), np.nan)
        values[is_finite] = basis.values
        return basis._replace(values=values)


def function_name(call: ast.Call) -> str:
    """Return the text before a call's brackets, such as "np.log"."""
    return ast.unparse(call.func)


def gives_text(node: ast.expr) -> bool:
    """Return whether a node is quoted text, or a choice like np.where(age > 60, 'old', 'young')."""
    match node:
        case ast.Constant(str()):
            return True
        case ast.Call(args=[_, if_true, if_false], keywords=[]):
            is_choice = function_name(node) in ("np.where", "where", "ifelse")
            return is_choice and (gives_text(if_true) or gives_text(if_false))
    return False


def _apply(name: str, *arguments: Array) -> Array:
    """Return the result of the element-wise function `name`, as floats."""
    return np.asarray(FUNCTIONS[name].compute(*arguments), dtype=float)


def _combine(name: str, operands: list[Array]) -> Array:
    """Combine the operands from left to right, by the function `name` of two arguments."""
    return reduce(partial(_apply, name), operands)


def _label(node: ast.expr) -> str:
    """Return a node as error messages show it."""
    return label_of(ast.unparse(node))
