"""Interactions: the products of covariates that are terms of a model, beside the covariates themselves."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from ppi_cli.inference.arrays import Floats
from ppi_cli.inference.rows import Names, Rows


class Product(NamedTuple):
    """One numeric term. A covariate by itself is the product of one factor."""

    name: str
    # The entry of -x that it belongs to.
    factors: tuple[str, ...]
    # Positions in `Rows.numeric`; and in `Rows.categories`, each with the code of a level.
    numeric: tuple[int, ...]
    levels: tuple[tuple[int, int], ...] = ()

    def of(self, rows: Rows) -> Floats:
        factors = [rows.numeric[at] for at in self.numeric]
        factors += (1.0 * (rows.categories[at] == code) for at, code in self.levels)
        return reduce(np.multiply, factors)


def numeric_terms(names: Names) -> tuple[Product, ...]:
    """The numeric covariates that are terms, and then the interactions."""
    alone = (
        Product(name, (name,), (at,)) for at, name in enumerate(names.numeric) if name not in names.unlisted
    )
    return (*alone, *(*_products(names, factors) for factors in names.interactions))


def _products(names: Names, factors: Sequence[str]) -> Iterator[Product]:
    """As in R, a factor leaves out its reference level only if the model has the term without that factor."""
    position = {category.name: at for at, category in enumerate(names.categories)}
    listed = [[name] for name in (*names.numeric, *position) if name not in names.unlisted]
    listed += map(sorted, names.interactions)
    choices, is_saturated = [], True
    for name in factors:
        if name not in position:
            choices.append([Product(name, (name,), (names.numeric.index(name),))])
            is_saturated = False
            continue
        levels = names.categories[position[name]].levels
        has_reference = sorted(other for other in factors if other != name) in listed
        codes = range(len(levels) - 1) if has_reference else (len(levels) - 1, *range(len(levels) - 1))
        choices.append(
            [Product(f"{name}={levels[at]}", (name,), (), ((position[name], at),)) for at in codes]
        )
        is_saturated &= not has_reference
    # Together, all combinations of levels would repeat the intercept.
    for parts in list(product(*choices))[is_saturated and names.has_intercept :]:
        yield Product(
            name=":".join(each.name for each in parts),
            factors=tuple(factors),
            numeric=tuple([*each.numeric for each in parts]),
            levels=tuple([*each.levels for each in parts]),
        )
