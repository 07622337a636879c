"""Cut a sample into blocks of one kind of censoring, small enough for the processor's cache."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from .._typing import Array
from .sample import Sample

BLOCK_ROWS = 8192


class Kind(Enum):
    """What a row says about its event."""

    AFTER = auto()
    BEFORE = auto()
    BETWEEN = auto()
    AT = auto()


@dataclass(frozen=True)
class Block:
    """Rows of one kind; `X` has a column per row, and `index` is their place in the sample.

    `log_time` is the row's last finite end; only BETWEEN has a `log_left` too. For AT,
    `log_factor` turns a density in log time into one in time, or into a narrow interval's mass.
    """

    kind: Kind
    index: Array
    X: Array
    weight: Array
    log_time: Array
    log_left: Array | None = None
    log_factor: Array | float = 0.0

    def take(self, rows: Array) -> "Block":
        arrays: dict[str, Any] = {
            k: v[..., rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **arrays)


def split_into_blocks(sample: Sample) -> list[Block]:
    """The sample's likelihood terms. An entry is a right-censored row with a negative weight."""
    left, right, weight = sample.left, sample.right, sample.weight
    blocks = []

    def add(kind: Kind, index: Array, time: Array, sign: float = 1.0, **extra: Array) -> None:
        X = np.ascontiguousarray(sample.X[index].T)
        blocks.append(Block(kind, index, X, sign * weight[index], np.log(time), **extra))

    for i in _chunks(~sample.event):
        add(Kind.AFTER, i, left[i])
    for i in _chunks(sample.event & (left == 0)):
        add(Kind.BEFORE, i, right[i])
    for i in _chunks(sample.event & (left > 0) & ~sample.pointlike):
        add(Kind.BETWEEN, i, right[i], log_left=np.log(left[i]))
    for i in _chunks(sample.pointlike):
        width = right[i] - left[i]
        middle = left[i] + width / 2
        add(Kind.AT, i, middle, log_factor=np.log(np.where(width > 0, width, 1.0) / middle))
    for i in _chunks(sample.entry > 0):
        add(Kind.AFTER, i, sample.entry[i], sign=-1.0)
    return blocks


def _chunks(mask: Array) -> Iterator[Array]:
    index = np.flatnonzero(mask)
    for start in range(0, len(index), BLOCK_ROWS):
        yield index[start : start + BLOCK_ROWS]
