"""The loops under GUIDE's tests. Dense values are columns by rows, and tables cells by classes.

Cell 0 of a column holds its missing values. A category then has a cell for each level, and an
ordered column one for each interval between its three cuts, of which some may be equal.
"""

import numpy as np

from deepshrink.compiled import REORDER_SUMS, index, inlined, kernel

EMPTY = 1e-7  # a count below this is what rounding left of a difference
ORDERED_CELLS = 5


@kernel()
def gather(X: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    for top in range(0, len(rows), 16):  # a few rows at a time suit either layout of X
        for j in range(len(columns)):
            column = index(columns[j])
            for i in range(top, min(top + 16, len(rows))):
                values[j, index(i)] = X[index(rows[index(i)]), column]


@inlined
def _known(value: float) -> float:
    return value if value == value else 0.0


@kernel(fastmath=REORDER_SUMS)
def dense_moments(values: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> None:
    """Each column's mean and standard deviation, ignoring missing values."""
    for j in range(len(values)):
        size = total = squares = 0.0
        for i in range(len(weights)):
            value = values[j, i]
            size += weights[i] * (value == value)
            total += weights[i] * _known(value)
        mean = total / max(size, EMPTY)
        for i in range(len(weights)):
            distance = _known(values[j, i] - mean)
            squares += weights[i] * distance * distance
        moments[0, j], moments[1, j] = mean, np.sqrt(squares / max(size - 1, 1.0))


@kernel()
def sparse_moments(X: tuple, rows: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> None:
    """As `dense_moments`, from a CSR matrix.

    `moments` starts as those of empty columns: two rows of 0, and two of the rows' total weight.
    """
    data, indices, starts = X
    means, squares, sizes, zeros = moments[0], moments[1], moments[2], moments[3]
    for i in range(len(rows)):
        for entry in range(index(starts[rows[i]]), index(starts[rows[i] + 1])):
            j, value = index(indices[entry]), data[entry]
            if value == value:
                means[j] += weights[i] * value
            else:
                sizes[j] -= weights[i]
    for j in range(len(means)):
        means[j] /= max(sizes[j], EMPTY)
    for i in range(len(rows)):
        for entry in range(index(starts[rows[i]]), index(starts[rows[i] + 1])):
            j, value = index(indices[entry]), data[entry]
            if value == value:
                squares[j] += weights[i] * (value - means[j]) * (value - means[j])
            zeros[j] -= weights[i]
    for j in range(len(means)):
        squares[j] += zeros[j] * means[j] * means[j] if zeros[j] > EMPTY else 0.0
        squares[j] = np.sqrt(squares[j] / max(sizes[j] - 1, 1.0))


@inlined
def _cell(value: float, first: float, second: float, third: float) -> int:
    return (value == value) + (value > first) + (value > second) + (value > third)


@kernel()
def find_cells(
    values: np.ndarray,
    categorical: np.ndarray,
    cuts: np.ndarray,
    cells: np.ndarray,
    edges: np.ndarray,
) -> None:
    """Each value's cell, and where each column's cells start in a table of them all."""
    for j in range(len(values)):
        last = ORDERED_CELLS - 1
        if categorical[j]:
            for i in range(values.shape[1]):
                value = values[j, i]
                cell = int(_known(value + 1))
                cells[j, i], last = cell, max(last, cell)
        else:
            first, second, third = cuts[0, j], cuts[1, j], cuts[2, j]
            for i in range(values.shape[1]):
                cells[j, i] = _cell(values[j, i], first, second, third)
        edges[j + 1] = edges[j] + last + 1


@kernel()
def tally_dense(
    cells: np.ndarray, edges: np.ndarray, y: np.ndarray, weights: np.ndarray, table: np.ndarray
) -> None:
    for j in range(len(cells)):
        start = index(edges[j])
        for i in range(len(y)):
            table[start + cells[j, i], index(y[i])] += weights[i]


@kernel()
def tally_sparse(
    X: tuple,
    rows: np.ndarray,
    cuts: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    table: np.ndarray,
) -> None:
    """Every row starts in the cell of zero, and each stored entry moves it."""
    data, indices, starts = X
    for j in range(cuts.shape[1]):
        zero = index(j * ORDERED_CELLS + _cell(0.0, cuts[0, j], cuts[1, j], cuts[2, j]))
        for k in range(len(totals)):
            table[zero, k] = totals[k]
    for i in range(len(rows)):
        k, weight = index(y[i]), weights[i]
        for entry in range(index(starts[rows[i]]), index(starts[rows[i] + 1])):
            j = index(indices[entry])
            start = j * index(ORDERED_CELLS)
            first, second, third = cuts[0, j], cuts[1, j], cuts[2, j]
            table[start + index(_cell(0.0, first, second, third)), k] -= weight
            table[start + index(_cell(data[entry], first, second, third)), k] += weight


@kernel(fastmath=REORDER_SUMS)
def pearson(tables: np.ndarray, edges: np.ndarray, totals: np.ndarray, tests: np.ndarray) -> None:
    """Chi-squared and its freedom for each j, from `tables[:, edges[j]:edges[j + 1]]`."""
    whole, inverses = 0.0, np.empty(len(totals))
    for k in range(len(totals)):
        whole, inverses[k] = whole + totals[k], 1 / totals[k]
    for j in range(len(edges) - 1):
        terms = occupied = 0.0
        for a in range(len(tables)):
            for b in range(index(edges[j]), index(edges[j + 1])):
                size = squares = 0.0
                for k in range(len(totals)):
                    size += tables[a, b, k]
                    squares += tables[a, b, k] * tables[a, b, k] * inverses[k]
                terms += squares / max(size, EMPTY)
                occupied += size > EMPTY
        tests[j, 0], tests[j, 1] = whole * max(terms - 1, 0.0), (occupied - 1) * (len(totals) - 1)


@kernel()
def pair_tests(
    places: np.ndarray,
    edges: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    tests: np.ndarray,
) -> None:
    """`pearson` for each pair of columns. `places` holds each row's cells in a table of all."""
    n_columns, done = len(edges) - 1, 0
    for left in range(n_columns - 1):
        tables = np.zeros((edges[left + 1] - edges[left], edges[-1], len(totals)))
        for i in range(len(y)):
            a, k, weight = index(places[i, left] - edges[left]), index(y[i]), weights[i]
            for right in range(index(left + 1), index(n_columns)):
                tables[a, index(places[i, right]), k] += weight
        pearson(tables, edges[left + 1 :], totals, tests[done:])
        done += n_columns - 1 - left


@kernel(fastmath=REORDER_SUMS)
def discriminants(
    sizes: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    products: np.ndarray,
    ridge: float,
    pairs: np.ndarray,
    found: np.ndarray,
) -> None:
    """Each pair's first discriminant (two coefficients) and its Fisher's ratio.

    Over the rows that both i and j keep, `sizes[k, i, j]` is the weight of class k, `sums[k, i, j]`
    its sum of column j, and `squares[i, j]` all classes' sum of squares of column j.
    """
    for place in range(len(pairs)):
        i, j = index(pairs[place, 0]), index(pairs[place, 1])
        size = u = v = m11 = m12 = m22 = 0.0
        for k in range(len(sizes)):
            own_u, own_v, inverse = sums[k, j, i], sums[k, i, j], 1 / max(sizes[k, i, j], EMPTY)
            size, u, v = size + sizes[k, i, j], u + own_u, v + own_v
            m11 += own_u * own_u * inverse
            m12 += own_u * own_v * inverse
            m22 += own_v * own_v * inverse
        inverse = 1 / max(size, EMPTY)
        b11, b12, b22 = m11 - u * u * inverse, m12 - u * v * inverse, m22 - v * v * inverse
        w11, w12 = squares[j, i] - m11 + ridge, products[i, j] - m12
        w22 = squares[i, j] - m22 + ridge
        # The leading eigenvector of [[a, b], [c, d]], which is adjugate(within) @ between.
        a, b = w22 * b11 - w12 * b12, w22 * b12 - w12 * b22
        c, d = w11 * b12 - w12 * b11, w11 * b22 - w12 * b12
        root = np.sqrt(max((a - d) ** 2 + 4 * b * c, 0.0))
        first, second = (a - d + root, 2 * c) if a >= d else (2 * b, d - a + root)
        larger = max(abs(first), abs(second), 1e-300)
        found[place, 0], found[place, 1] = first / larger, second / larger
        found[place, 2] = (a + d + root) / max(2 * (w11 * w22 - w12 * w12), 1e-30)
