"""Turn terms into the columns of a design matrix, with none that the others already span.

A variable is centred wherever that leaves the model the same. So a coefficient means the same with
and without interactions, and the zero of a predictor's scale never matters.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, combinations, product

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from workbench.core.arrays import Bools, Floats
from workbench.core.errors import WorkbenchError, listing
from workbench.parallel.threads import block_slices
from workbench_models.formulas.expansion import Term, term_name
from workbench_models.formulas.syntax import Node
from workbench_models.formulas.variables import Variable

MOST_COLUMNS = 1000  # A ceiling on time: a columns × columns matrix has to be inverted.
MOST_CELLS = 250_000_000  # A ceiling on memory: 2 GB of floats.
BLOCK_CELLS = 2**20  # Rows are worked on in blocks of 8 MB, so that temporary copies stay small.

type _VariableSet = frozenset[Variable]


@dataclass(frozen=True)
class _ColumnBlock:
    """The products of some variables' columns, which make all or part of one term.

    A factor in ``full`` has a column for every level. Any other lacks its reference level.
    """

    term: str
    variables: tuple[Variable, ...]
    full: _VariableSet

    @property
    def width(self) -> int:
        """The number of columns."""
        return math.prod(len(v.centre) + (v in self.full) for v in self.variables)

    def penalised(self) -> Bools:
        """Marks the columns that hold a smooth's curved part."""
        widths = [(v, len(v.centre) + (v in self.full)) for v in self.variables]
        straight = _kron(np.eye(1, n) if v.is_smooth else np.ones((1, n)) for v, n in widths)
        return np.asarray(straight[0] == 0)

    def names(self) -> list[str]:
        """Each column's name."""
        parts = [v.column_names(v in self.full) for v in self.variables]
        return [":".join(names) or self.term for names in product(*parts)]


class Design:
    """The columns of some terms, and how to compute them for any rows.

    Attributes:
        names: Each column's name.
        terms: Where each term's columns lie.
        constant: Marks the columns that sum to 1: the intercept, or the levels that replace it.
        penalised: Marks the columns of smooths, other than their linear parts.
    """

    def __init__(
        self, terms: Sequence[Term], variables: Mapping[Node, Variable], centre: bool = True
    ) -> None:
        spanned: set[_VariableSet] = set()
        self._blocks = [
            block
            for term in terms
            for block in _new_blocks(term_name(term), tuple(variables[n] for n in term), spanned)
        ]
        widths = [block.width for block in self._blocks]
        check_widths([(block.width, block.term) for block in self._blocks])
        self._variables = {v: None for block in self._blocks for v in block.variables}
        # Centring v in v:w adds a multiple of w, so it changes a model that lacks w.
        fixed_zero = {v for subspace in spanned for v in subspace if subspace - {v} not in spanned}
        self._centred = set(self._variables) - fixed_zero if centre else set()
        self.names = [name for block in self._blocks for name in block.names()]
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise WorkbenchError(f"Two terms are both named {listing(repeated)}: rename a column.")
        self.terms: dict[str, slice] = {}
        for block, stop in zip(self._blocks, accumulate(widths), strict=True):
            start = self.terms[block.term].start if block.term in self.terms else stop - block.width
            self.terms[block.term] = slice(start, stop)
        levels = [block.full == set(block.variables) for block in self._blocks]
        self.constant = np.repeat(np.array(levels, bool), widths)
        self.penalised = np.concatenate([np.empty(0, bool), *(b.penalised() for b in self._blocks)])

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """The design matrix, rows × columns, in the predictors' own units."""
        width = len(self.names)
        if len(frame) * width > MOST_CELLS:
            raise WorkbenchError(
                f"A design matrix of {len(frame):,} rows by {width:,} columns is past the limit "
                f"of {MOST_CELLS:,} cells. Use fewer terms, or fewer rows at a time."
            )
        values = {variable: variable.read(frame) for variable in self._variables}
        matrix = np.empty((len(frame), width))
        for span in block_slices(len(frame), width, BLOCK_CELLS) if width else ():
            bases = {variable: variable.basis(x[span]) for variable, x in values.items()}
            ones = np.ones((span.stop - span.start, 1))
            matrix[span] = np.hstack([self._evaluate(b, bases, ones) for b in self._blocks])
        return matrix

    def penalised_columns(self) -> dict[str, list[int]]:
        """The positions of the penalised columns of each term that has any."""
        places = np.arange(len(self.names))
        found = {term: places[span][self.penalised[span]] for term, span in self.terms.items()}
        return {term: own.tolist() for term, own in found.items() if len(own)}

    def prior_cholesky(self) -> Floats:
        """The matrix that turns standard normals into coefficients that each move η by about 1."""
        blocks = [
            _kron(
                np.eye(len(v.centre) + 1) if v in block.full else v.prior_cholesky
                for v in block.variables
            )
            for block in self._blocks
        ]
        return np.asarray(block_diag(np.empty((0, 0)), *blocks))

    def uncentring_matrix(self, means: Floats | None = None) -> Floats:
        """The matrix that turns coefficients of ``matrix - means`` into those of raw columns."""
        raw, centred = self._product_expansion(set()), self._product_expansion(self._centred)
        # The raw columns are whole sums of products, so rounding leaves the exact inverse.
        change = np.rint(np.linalg.inv(raw)) @ centred
        return np.asarray(change if means is None else change - np.outer(self.constant, means))

    def removable_means(self, matrix: Floats) -> Floats:
        """The means that can be subtracted from the columns, because the intercept absorbs them."""
        return np.where(self.constant.any() & ~self.constant, matrix.mean(axis=0), 0)

    def _evaluate(
        self, block: _ColumnBlock, bases: Mapping[Variable, Floats], ones: Floats
    ) -> Floats:
        """One block's columns: the row-wise products of its variables' ``bases``."""
        columns = ones
        for variable in block.variables:
            basis = bases[variable]
            if variable in block.full:
                basis = np.hstack([1 - basis.sum(axis=1, keepdims=True), basis])
            elif variable in self._centred:
                basis = basis - variable.centre
            columns = (columns[:, :, None] * basis[:, None, :]).reshape(len(ones), -1)
        return columns

    def _product_expansion(self, centred: set[Variable]) -> Floats:
        """Write each column as a sum of products of the variables' raw columns.

        The result has a row for each product, and holds its weight in each column.
        """
        table = np.zeros((len(self.names), len(self.names)))
        places: dict[frozenset[tuple[Variable, int]], int] = {}
        start = 0
        for block in self._blocks:
            shifted = [v for v in block.variables if v in centred or v in block.full]
            choices = [
                [(v, j) for j in range(v not in shifted, len(v.centre) + 1)]
                for v in block.variables
            ]
            weights = _kron(_recode(v, v in block.full, v in shifted) for v in block.variables)
            for choice, row in zip(product(*choices), weights, strict=True):
                key = frozenset((v, j) for v, j in choice if j)
                table[places.setdefault(key, len(places)), start : start + block.width] = row
            start += block.width
        order = sorted(places, key=lambda key: sorted((v.name, j) for v, j in key))
        return table[[places[key] for key in order]]


def check_widths(widths: Sequence[tuple[int, str]]) -> None:
    """Refuse too many columns, given their number and term for each part of a design."""
    if (total := sum(width for width, _ in widths)) > MOST_COLUMNS:
        width, term = max(widths)
        raise WorkbenchError(
            f"The formula makes {total:,} columns ({width:,} for {term}), past the limit of "
            f"{MOST_COLUMNS:,}. Use fewer terms, or write (1 | g) for a large factor."
        )


def _recode(variable: Variable, full: bool, shifted: bool) -> Floats:
    """A variable's columns as combinations of the constant (if ``shifted``) and its raw columns."""
    width = len(variable.centre)
    if full:
        return np.column_stack([np.r_[1, -np.ones(width)], np.eye(width + 1)[:, 1:]])
    return np.vstack([-variable.centre, np.eye(width)]) if shifted else np.eye(width)


def _kron(matrices: Iterable[Floats]) -> Floats:
    return reduce(np.kron, matrices, np.ones((1, 1)))


def _new_blocks(
    term: str, variables: tuple[Variable, ...], spanned: set[_VariableSet]
) -> Iterator[_ColumnBlock]:
    """The blocks that a term adds to the earlier ones, whose subspaces are in ``spanned``.

    A term spans one subspace for each subset of its factors. Those not yet spanned are added to
    ``spanned``, and merged so that as many factors as possible are coded in full. Patsy avoids
    redundant columns in the same way.
    """
    factors = [v for v in variables if v.levels is not None]
    numeric = frozenset(variables).difference(factors)
    subsets = (c for size in range(len(factors) + 1) for c in combinations(factors, size))
    subspaces = [s for subset in subsets if (s := numeric.union(subset)) not in spanned]
    spanned.update(subspaces)
    pieces = [(subspace, frozenset[Variable]()) for subspace in subspaces]
    for factor in factors:
        # A piece without a factor, and the same piece with its contrasts, span all its levels.
        for subspace, full in list(pieces):
            if factor in subspace and (subspace - {factor}, full) in pieces:
                pieces.remove((subspace - {factor}, full))
                pieces[pieces.index((subspace, full))] = (subspace, full | {factor})
    for subspace, full in pieces:
        yield _ColumnBlock(term, tuple(v for v in variables if v in subspace), full)
