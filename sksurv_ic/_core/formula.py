"""Code a table by formulas, through formulaic, keeping the state of transforms for new rows."""

import ast
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import first_few, refuse_rows
from ..target.columns import plain_series, to_numbers
from .categories import Levels, as_text, columns_of, title_of
from .saving import Savable

_QUOTED = re.compile(r"""`([^`]*)`|\bQ\((["'])(.*?)\2\)""")


@dataclass(frozen=True)
class _Variable:
    """A column that a formula uses. A category's `values` are its levels as the user gave them."""

    position: int
    levels: Levels | None
    values: list[Any]

    @classmethod
    def fit(cls, position: int, column: Any, name: str, nan_allowed: bool) -> Self:
        if (levels := Levels.fit(column, title_of(name), nan_allowed)) is None:
            return cls(position, None, [])
        distinct = plain_series(column, name).drop_duplicates().astype(object)
        given = dict(zip(as_text(distinct, name), distinct, strict=True))
        values = [level if isinstance(given[level], str) else given[level] for level in levels.seen]
        return cls(position, levels, values)

    def read(self, column: Any, name: str) -> tuple[Any, Array, Array]:
        """The values, where they are missing, and where they are a level that was not seen."""
        if self.levels is None:
            numbers = to_numbers(column, title_of(name))
            whole = (np.abs(numbers) < 2**31).all() and not (numbers % 1).any()
            return (
                numbers.astype(int) if whole else numbers,
                np.isnan(numbers),
                np.zeros(len(numbers), bool),
            )
        shares = self.levels.indicators(column, title_of(name))
        values = pd.Categorical.from_codes(np.nan_to_num(shares).argmax(axis=1), self.values)
        return values, np.isnan(shares[:, 0]), shares.max(axis=1) < 1


@dataclass(frozen=True)
class _Learnt:
    """A formula and what it learnt from the training rows, as plain data that can be saved."""

    text: str
    columns: list[str]
    transforms: dict[str, Any]
    categories: dict[str, list[Any]]

    @classmethod
    def of(cls, text: str, columns: list[str], spec: Any) -> Self:
        levels = {factor.expr: list(own.levels) for factor, own in spec.factor_contrasts.items()}
        return cls(text, columns, spec.transform_state, levels)

    def spec(self) -> Any:
        from formulaic import ModelSpec
        from formulaic.parser.types import Factor

        kind = Factor.Kind.CATEGORICAL
        coding = {name: (kind, {"categories": own}) for name, own in self.categories.items()}
        formula = _parse("formula", self.text, self.columns)
        return ModelSpec(formula=formula, transform_state=self.transforms, encoder_state=coding)


@dataclass(frozen=True)
class Formulas(Savable):
    """The columns of one formula or several, each once. It stands in for `Categories`.

    Its `names` are the terms. `uses` has the variables of each, and `parts` each formula's columns.
    """

    inputs: list[str]
    variables: dict[str, _Variable]
    learnt: list[_Learnt]
    coded_names: list[str]
    source: Array
    uses: dict[str, set[str]]
    parts: dict[str, Array]
    filler: pd.DataFrame
    nan_allowed: bool

    @classmethod
    def fit(
        cls,
        X: Any,
        inputs: list[str],
        given: Mapping[str, Any],
        nan_allowed: bool,
        strata: Collection[int],
    ) -> Self:
        """A dot stands for every column but the `strata`."""
        others = [name for j, name in enumerate(inputs) if j not in strata]
        parsed = {text: _parse(name, text, others) for name, text in _checked(given).items()}
        columns, variables = columns_of(X), {}
        uses = {str(t): _variables(t, inputs) for own in parsed.values() for t in list(own)[1:]}
        for name in sorted(set().union(*uses.values())):
            if inputs.count(name) != 1:
                count = "several columns" if name in inputs else "no column"
                raise ValueError(
                    f"The formula uses {name!r}, but X has {count} of that name; it has "
                    f"{first_few(inputs)}. Put a name that has spaces or signs in backticks."
                )
            j = inputs.index(name)
            variables[name] = _Variable.fit(j, columns[j], name, nan_allowed)
        table, missing, _ = _read(variables, columns, nan_allowed)
        if (complete := table[~missing.any(axis=1)]).empty and variables:
            raise ValueError("No row has every column that the formula uses.")
        specs = {text: _evaluate(formula, complete).model_spec for text, formula in parsed.items()}
        terms = {
            spec.column_names[j]: str(term)
            for spec in specs.values()
            for term, places in list(spec.term_indices.items())[1:]
            for j in places
        }
        names, source = list(terms), pd.Index(list(uses)).get_indexer(list(terms.values()))
        parts = {k: np.flatnonzero(np.isin(names, specs[v].column_names)) for k, v in given.items()}
        learnt = [_Learnt.of(text, others, spec) for text, spec in specs.items()]
        own = learnt, names, source, uses, parts, complete[:1]
        return cls(inputs, variables, *own, nan_allowed)

    @cached_property
    def specs(self) -> list[Any]:
        return [_evaluate(own.spec(), self.filler).model_spec for own in self.learnt]

    @cached_property
    def names(self) -> list[str]:
        return list(self.uses)

    @cached_property
    def levels(self) -> list[Levels | None]:
        """Those of each term that is a category alone."""
        return [getattr(self.variables.get(name), "levels", None) for name in self.names]

    def columns_named(self, name: Any) -> Array:
        """Of a term however it is spaced or ordered, or else of every term that uses a variable."""

        def factors(term: str) -> list[str]:
            return sorted(term.replace(" ", "").replace("`", "").replace('"', "'").split(":"))

        chosen = [factors(term) == factors(str(name)) for term in self.names]
        chosen = chosen if any(chosen) else [name in used for used in self.uses.values()]
        return np.flatnonzero(np.array(chosen, dtype=bool)[self.source])

    def by_input(self, values: Array) -> Array:
        """A value for each term, shared among the columns of X that it uses."""
        total = np.zeros((len(self.inputs), *values.shape[1:]))
        for value, used in zip(values, self.uses.values(), strict=True):
            total[[self.variables[name].position for name in used]] += value / max(len(used), 1)
        return total

    def reference_indicators(self, coded: Array, among: Array) -> Array:
        return coded[:, :0]

    def encode(self, X: Any) -> Array:
        """A frame needs only the columns that are used, in any order."""
        columns: Any = columns_of(X)
        if hasattr(X, "columns"):
            by_name = dict(zip(input_names(X), columns, strict=True))
            if lacking := sorted(self.variables.keys() - by_name.keys()):
                raise ValueError(f"X lacks {first_few(lacking)}, which the formula uses.")
            columns = [by_name.get(name, columns[0]) for name in self.inputs]
        elif len(columns) != len(self.inputs):
            raise ValueError(f"X has {len(columns)} columns, but fit saw {len(self.inputs)}.")
        table, missing, unseen = _read(self.variables, columns, self.nan_allowed)
        for name in missing.columns[missing.any()]:
            table[name] = table[name].mask(missing[name], self.filler[name].iloc[0])
        matrix = self._averaged(table, unseen)
        for j, used in enumerate(self.uses.values()):
            own, lacks = self.source == j, missing[list(used)].to_numpy().any(axis=1)
            cause = f"The term {self.names[j]} is NaN or inf"
            refuse_rows(
                np.sum(~np.isfinite(matrix[:, own]), axis=1) > 0, cause, "Change it, or drop them."
            )
            matrix[np.ix_(lacks, own)] = np.nan
        return matrix

    def _averaged(self, table: pd.DataFrame, unseen: pd.DataFrame) -> Array:
        """A level that was declared but not seen gets the mean over those that were."""
        self._refuse_new_values(table)
        frames = [_evaluate(spec, table) for spec in self.specs]
        columns = {name: frame[name] for frame in frames for name in frame}
        matrix = np.array([columns[name] for name in self.coded_names], dtype=float)
        matrix = matrix.reshape(-1, len(table)).T
        for name in unseen.columns[unseen.any()][:1]:
            rows, own = unseen[name].to_numpy(), self.variables[name]
            assert own.levels is not None
            part, rest, matrix[rows] = table[rows].copy(), unseen[rows].drop(columns=name), 0.0
            for code, share in enumerate(own.levels.shares):
                part[name] = pd.Categorical.from_codes(np.full(len(part), code), own.values)
                matrix[rows] += share * self._averaged(part, rest)
        return matrix

    def _refuse_new_values(self, table: pd.DataFrame) -> None:
        """Of numbers that C() made a factor. formulaic would take them for the reference level."""
        for spec in self.specs:
            for factor, contrasts in spec.factor_contrasts.items():
                for name in self.variables:
                    if factor.expr.replace("`", "").startswith((f"C({name})", f"C({name},")):
                        cause = f"{title_of(name)} has a level that {factor} does not know"
                        advice = "Make the column a category that declares every level."
                        refuse_rows(~table[name].isin(contrasts.levels), cause, advice, table[name])


def input_names(X: Any) -> list[str]:
    """The columns' names if all are text, as in scikit-learn; else x0, x1 and so on."""
    names = list(getattr(X, "columns", [None] * len(columns_of(X))))
    named = all(isinstance(name, str) for name in names)
    return names if named else [f"x{j}" for j in range(len(names))]


def _read(variables: dict[str, _Variable], columns: Any, nan_allowed: bool) -> list[pd.DataFrame]:
    """The variables' values, where they are missing, and where they are a level not seen."""
    parts = {name: own.read(columns[own.position], name) for name, own in variables.items()}
    for name, (_, missing, _) in parts.items():
        refuse_rows(
            missing & (not nan_allowed), f"{title_of(name)} is missing", "Impute or drop them."
        )
    index = range(len(columns[0]))
    return [pd.DataFrame({name: own[k] for name, own in parts.items()}, index) for k in range(3)]


def _checked(given: Mapping[str, Any]) -> Mapping[str, str]:
    for name, text in given.items():
        if not isinstance(text, str):
            raise ValueError(f"{name} must be text, such as 'age + sex'; got {text!r}.")
    return given


def _parse(name: str, text: str, columns: list[str]) -> Any:
    """With an intercept, which the baseline then stands for."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        context = {"__formulaic_variables_available__": columns}
        formula = Formula(f"{text.strip().removeprefix('~')} + 1", _context=context)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"{name}={text!r} cannot be read: {error}") from error
    if not isinstance(formula, SimpleFormula):
        raise ValueError(f"{name} is the right side alone, since y is the outcome; got {text!r}.")
    return formula


def _variables(term: Any, inputs: list[str]) -> set[str]:
    """The columns in a term. formulaic's own list misses those inside a stateful transform."""
    found = set()
    for factor in term.factors:
        if factor.eval_method.value == "lookup":
            found.add(factor.expr)
            continue
        found |= {ticked or quoted for ticked, _, quoted in _QUOTED.findall(factor.expr)}
        nodes = list(ast.walk(ast.parse(_QUOTED.sub("(0)", factor.expr).strip(), mode="eval")))
        called = {
            getattr(node, "func", None) or getattr(node, "value", None)
            for node in nodes
            if isinstance(node, ast.Call | ast.Attribute)
        }
        found |= {
            n.id for n in nodes if isinstance(n, ast.Name) and n not in called and n.id in inputs
        }
    return found


def _evaluate(spec: Any, table: pd.DataFrame) -> Any:
    from formulaic import model_matrix
    from formulaic.errors import DataMismatchWarning, FormulaicError

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            return model_matrix(spec, table, context=_transforms(), na_action="ignore")
        except (FormulaicError, DataMismatchWarning) as error:
            raise ValueError(f"The formula cannot be applied to X: {error}") from error


@cache
def _transforms() -> dict[str, Any]:
    """B-splines go on past the training range, as in R, or every cross-validation would fail."""
    from formulaic.transforms import basis_spline, stateful_transform

    def bs(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        return basis_spline(x, *args, _state=_state, **{"extrapolation": "extend"} | options)

    return {"bs": stateful_transform(bs)}
