"""The labels' own fixed effects, as well as a few labels in each level can show them."""

from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import cg

from ppi_cli.inference.arrays import Floats, Ints, safe_divide, times
from ppi_cli.inference.segments import Segments
from ppi_cli.inference.study import Study

# Two sets of effects share a constant, which this share of each level's weight settles.
RIDGE, TOLERANCE = 1e-11, 1e-12
# The least shares of the residuals' variance that are put down to each set of effects, and to noise.
LEAST_EFFECT, LEAST_NOISE = 0.02, 0.1


def solved(gram: Any, sums: Floats) -> Floats:
    """NaN where conjugate gradients fail to converge."""
    weight = gram.diagonal()
    gram, scaling = (gram + sparse.diags_array(RIDGE * weight)).tocsr(), sparse.diags_array(1 / weight)
    solutions = (cg(gram, column, rtol=TOLERANCE, M=scaling) for column in sums.T)
    return np.column_stack([found + (np.nan if failed else 0) for found, failed in solutions])


def _fitted(
    cells: Segments, design: Floats, weight: Floats, outcome: Floats, acting: Floats | None = None
) -> Floats:
    """The b that leaves outcome − acting·b orthogonal to the design, which by default acts itself."""
    weighted = design * weight[:, None]
    scale = np.sqrt(safe_divide(1.0, cells.inner(design, weighted)))
    gram = cells.gram(weighted, design if acting is None else acting) * scale[:, None] * scale[..., None]
    sums = cells.gram(weighted, outcome[:, None])[..., 0]
    return scale * times(np.linalg.pinv(np.nan_to_num(gram), rtol=1e-10), scale * sums)


def without_effects(
    study: Study, within: Floats, between: Floats, n_terms: int, levels: list[Ints], sizes: Floats
) -> Floats:
    """The labels less their levels' effects, as the columns' own effects and the other labels show those.

    `within` and `between` are the labeled rows' columns less their effects, and those effects. The labels are
    regressed on both, the residuals lose their own effects, and the slopes within take a last step.
    """
    cells, label = study.cells, study.labeled.label
    weight = study.inclusion.weight / cells.spread(cells.mean(study.inclusion.weight))
    label = cells.centred(label, weight)
    explained = cells.dot(between, _fitted(cells, within, weight, label))
    design = np.column_stack(
        [
            within,
            cells.centred(np.column_stack([explained, between[:, n_terms:]]), weight),
            np.ones(len(label)),
        ]
    )
    slopes = _fitted(cells, design, weight, label)
    residual = label - cells.dot(design, slopes)

    values = _less_effects(cells, np.column_stack([within, residual]), weight, levels, sizes)
    # With two sets that is only nearly a label's part, so the covariates are made to keep their size.
    covariates = within[:, :n_terms] * weight[:, None]
    kept = safe_divide(
        cells.inner(covariates, values[:, :n_terms]), cells.inner(covariates, within[:, :n_terms])
    )
    values *= cells.spread(safe_divide((kept > 0).sum(axis=1), kept.sum(axis=1), 1.0))[:, None]
    step = _fitted(cells, within, weight, values[:, -1], values[:, :-1])
    left = values[:, -1] - cells.dot(values[:, :-1], step)
    return cells.dot(within, slopes[:, : within.shape[1]] + step) + left


def _less_effects(
    cells: Segments, values: Floats, weight: Floats, levels: list[Ints], sizes: Floats
) -> Floats:
    """Each column less D·(DᵀWD + prior)⁻¹·DᵀW·column, for the levels' dummies D. The last is the residual.

    A level's labels count as far as they outweigh their noise, and wholly if all its rows have one. A label's
    own part in its level's effect is given back, or levels with few labels would count for too little.
    """
    distinct, codes = np.unique(levels, return_inverse=True)
    n, n_all = np.bincount(codes.ravel()), sizes[distinct]
    prior = _noise_over_effect(cells, values[:, -1], codes) * (1 - n / n_all)
    row = np.tile(np.arange(len(values)), len(codes))
    dummies = sparse.csr_array((np.ones(len(row)), (row, codes.ravel())))
    weighted = dummies.T * weight
    gram = weighted @ dummies + sparse.diags_array(prior)
    own_part = weight * (safe_divide(n_all - n, n_all - 1) / gram.diagonal())[codes]
    given_back = 1 + (own_part / (1 - own_part)).sum(axis=0)
    return (values - dummies @ solved(gram, weighted @ values)) * given_back[:, None]


def _noise_over_effect(cells: Segments, residual: Floats, codes: Ints) -> Floats:
    """By level, the ratio of those variances. Two residuals of one level covary by that of its effect."""
    n, variance, of_effects = np.bincount(codes.ravel()), cells.mean(residual**2), []
    for own in codes:
        with_others = (np.bincount(own, residual, len(n))[own] - residual) * residual
        covariance = safe_divide(cells.sum(with_others), cells.sum(n[own] - 1))
        of_effects.append(np.clip(covariance, LEAST_EFFECT * variance, variance))
    noise, ratio = np.maximum(variance - sum(of_effects), LEAST_NOISE * variance), np.empty(len(n))
    for own, of_effect in zip(codes, of_effects, strict=True):
        ratio[own] = cells.spread(safe_divide(noise, of_effect, 1.0))
    return ratio
