"""The default method's one idea: estimate = θ̂ − b·(γ̂ on labeled rows − γ̂ on all rows).

θ̂ uses the labels alone, and each γ̂ is an auxiliary estimate that needs no labels. The gap between the two
γ̂ has mean zero, so it is regressed out, separately for each term. To first order every estimate errs by a
sum of influences, one for each independent unit (a row, or a cluster). With a unit's influences `own` on θ̂
and `on_gap` on the gaps,

    b = (Σ on_gap·on_gapᵀ)⁻¹ · Σ on_gap·own,    influence = own − b·on_gap,    variance = Σ influence².

Shapes name J terms, K auxiliaries for each, and scores of width m.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ppi_cli.inference import small_sample
from ppi_cli.inference.all_rows import AllRows, Auxiliaries
from ppi_cli.inference.arrays import Floats, Ints, safe_divide, sandwich, times
from ppi_cli.inference.design import Units
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.slopes import GapSpread, SlopeFit, separate_slopes

# The lowest and highest values that a term can have; each broadcasts to (cells, J).
Support = tuple[Floats | float, Floats | float]


@dataclass(frozen=True, kw_only=True)
class Linearised:
    """All that an estimand has to supply: θ̂, to first order in the labeled rows."""

    estimate: Floats
    # (labeled rows, J), already divided by (1 − leverage) to the `leverage_power`.
    influence: Floats
    # (labeled rows,), and the exponent.
    leverage: Floats
    leverage_power: float
    # (labeled rows, J): how far θ̂ moves when the row's label moves by 1.
    sensitivity: Floats
    # (cells, J): how far a label may lie from its prediction in a way that the sample did not show.
    disagreement: Floats
    auxiliaries: Auxiliaries
    support: Support = (-np.inf, np.inf)


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """An estimate, (cells, J), with each unit's influence on it, (units, J)."""

    estimate: Floats
    support: Support
    # b, (cells, J, K), and how many of the K are not redundant.
    slope: Floats
    rank: Ints
    all_rows: AllRows
    influence: Floats
    # (units, J or 1): the share by which a labeled unit's squared influence would fall with unlimited labels.
    excess: Floats
    # (cells, J, m): turns an unlabeled row's score into its influence.
    projection: Floats
    # (cells, J): see `small_sample.reach` and `small_sample.unmet_shift`.
    reach: Floats
    unmet_shift: Floats
    # (labeled rows, J): the influences on θ̂, before they are summed in units or centred in strata.
    by_row: Floats

    @property
    def units(self) -> Units:
        return self.all_rows.units

    @cached_property
    def pool_covariance(self) -> Floats:
        """From the scatter of unlabeled rows, which no unit carries."""
        return sandwich(self.projection, self.all_rows.study.by_cell.sum(self.all_rows.scatter))

    @cached_property
    def variance(self) -> Floats:
        return self.covariance_with(self)

    @property
    def covariance(self) -> Floats:
        return self.units.cells.gram(self.influence, self.influence) + self.pool_covariance

    def covariance_with(self, other: Self) -> Floats:
        """Of each term with the same term of the other."""
        scatter = self.all_rows.study.by_cell.sum(self.all_rows.scatter)
        of_pool = ((self.projection @ scatter) * other.projection).sum(axis=2)
        return self.units.cells.inner(self.influence, other.influence) + of_pool

    @cached_property
    def n_units(self) -> Ints:
        return self.units.cells.sum(self.all_rows.is_labeled)[:, None]

    @cached_property
    def power_sums(self) -> tuple[Floats, Floats, Floats]:
        """Σu², Σu³ and Σu⁴ of the labeled units' influences."""
        cells, u = self.labeled
        squares = u * u
        return cells.inner(u, u), cells.inner(squares, u), cells.inner(squares, squares)

    @cached_property
    def labeled(self) -> tuple[Segments, Floats]:
        """The labeled units' cells, and their influences."""
        return Segments.of_counts(self.n_units[:, 0]), self.influence[self.all_rows.is_labeled]

    def moved(self, by_row: Floats, projection: Floats) -> Self:
        """With further influences: of the labeled rows, and of every row through its score."""
        return replace(
            self,
            influence=self.influence + self.all_rows.by_unit(by_row, -projection),
            projection=self.projection + projection,
        )


class Estimates(NamedTuple):
    corrected: Corrected
    # The same with b = 0.
    labels_only: Corrected


def uncorrected(linearised: Linearised) -> Corrected:
    """θ̂ itself, with b = 0."""
    all_rows, shape = linearised.auxiliaries.all_rows, linearised.auxiliaries.projection.shape
    # At a power of ½ the adjustment only restores what the fit took from the residuals.
    excess = (2 * linearised.leverage_power - 1) * all_rows.of_labeled(linearised.leverage)[:, None]
    return Corrected(
        estimate=linearised.estimate,
        support=linearised.support,
        slope=np.zeros(shape[:3]),
        rank=np.zeros(shape[:2], dtype=int),
        all_rows=all_rows,
        influence=all_rows.by_unit(linearised.influence),
        excess=excess,
        projection=np.zeros((*shape[:2], shape[3])),
        reach=_reach(linearised),
        unmet_shift=np.zeros(shape[:2]),
        by_row=linearised.influence,
    )


def correct(linearised: Linearised, fit_slopes: SlopeFit = separate_slopes) -> Estimates:
    auxiliaries, power = linearised.auxiliaries, linearised.leverage_power
    labels_only = uncorrected(linearised)
    all_rows, projection = auxiliaries.all_rows, auxiliaries.projection
    study, units = all_rows.study, all_rows.units
    own, on_gap = labels_only.influence, all_rows.by_unit(auxiliaries.influence, projection)
    spread = GapSpread.of(auxiliaries, on_gap)
    if all_rows.survey and units.cluster is not None:
        slope, leverage = spread.among_rows(auxiliaries, linearised.influence)
    else:
        slope, leverage = fit_slopes(units, spread.weighted(own), spread.on_gap, spread.precision(study))
    influence = own - np.einsum("ujk,ujk->uj", on_gap, units.cells.spread(slope))
    leverage[~all_rows.is_labeled] = 0
    if not study.design.is_plain:
        noise_share = _noise_share(linearised, slope, influence)
        influence *= small_sample.slope_inflation(units.cells, leverage, power, spread.rank, noise_share)
    unmet_shift, design_effect = spread.unmet(auxiliaries, linearised.influence)
    corrected = replace(
        labels_only,
        estimate=linearised.estimate - (slope * auxiliaries.gap).sum(axis=2),
        slope=slope,
        rank=spread.rank,
        influence=influence,
        excess=labels_only.excess + leverage,
        projection=np.einsum("cjk,cjkm->cjm", slope, projection),
        reach=labels_only.reach if units.cluster is None else _reach(linearised, design_effect),
        unmet_shift=unmet_shift,
    )
    return Estimates(corrected, labels_only)


def _reach(linearised: Linearised, design_effect: Floats | float = 1.0) -> Floats:
    study, size = linearised.auxiliaries.all_rows.study, linearised.disagreement
    return small_sample.reach(study, size, linearised.sensitivity, linearised.influence, design_effect)


def _noise_share(linearised: Linearised, slope: Floats, influence: Floats) -> Floats:
    """Of the labeled units' squared influences: the share that is residual, not their part in all rows."""
    all_rows, study = linearised.auxiliaries.all_rows, linearised.auxiliaries.all_rows.study
    residual = np.einsum("njk,njk->nj", linearised.auxiliaries.influence, study.cells.spread(-slope))
    residual += linearised.influence
    residual *= np.sqrt(study.uncertainty)[:, None]
    if study.units.cluster is not None:
        residual = study.units.sum(residual)
    squares = all_rows.units.cells.inner(influence, all_rows.is_labeled[:, None] * influence)
    return safe_divide(study.units.cells.inner(residual, residual), squares)


def transform(terms: Corrected, estimate: Floats, jacobian: Floats, support: Support) -> Corrected:
    """A smooth function of the terms, by the delta method. The Jacobian is (cells, new terms, J).

    The terms must share their auxiliaries; the result is then that of correcting the function itself.
    """
    return replace(
        terms,
        estimate=estimate,
        support=support,
        slope=jacobian @ terms.slope,
        rank=terms.rank.max(axis=1, keepdims=True),
        influence=terms.units.cells.apply(terms.influence, jacobian.swapaxes(1, 2)),
        by_row=terms.all_rows.study.cells.apply(terms.by_row, jacobian.swapaxes(1, 2)),
        excess=terms.excess[:, :1],
        reach=np.sqrt(times(jacobian**2, terms.reach**2)),
        unmet_shift=times(jacobian, terms.unmet_shift),
        projection=jacobian @ terms.projection,
    )
