"""The compiled grower. `engine` prepares its arguments; nothing here checks them."""

from typing import Any

import numpy as np

from deepshrink.compiled import index, inlined, kernel, signed
from deepshrink.trees.cuts import best_place, lay_segments
from deepshrink.trees.ranks import CATEGORICAL, GAPPED, PLAIN, Ranks
from deepshrink.trees.tallies import tally_children, tally_node
from deepshrink.trees.workspace import (
    BATCH,
    HEAVIER,
    LANE,
    LEFT,
    PLACES,
    Grown,
    Scratch,
    Task,
    draw,
)

_WEIGHT_BITS = 29  # real-valued weights are rounded to this many bits of their sum
_MOST_CACHED_BINS = 2**17  # a larger table does not stay in the cache
_LARGEST = np.finfo(np.float32).max


@kernel(_nrt=False)
def grow_trees(ranks: Ranks, task: Task, seeds: np.ndarray, s: Scratch, out: Grown) -> int:
    """Grow a tree for each seed, level by level. Returns how many rows of `shares` were used."""
    root, n_shares, half = 0, signed(0), len(s.rows) // 2
    for tree in range(len(seeds)):
        s.words[8] = seeds[tree]
        for column in range(len(s.columns)):
            s.columns[column] = column
        shift, unit_weight, gain_unit = _fill_bag(task, s, out.in_bag[tree])
        least = int(task.min_leaf * unit_weight * (1 - 1e-6)) + 1 if task.min_leaf > 1 else 1
        nodes, gains, mask = out.nodes[root:], out.gains[root:], (1 << shift) - 1
        nodes[0].slot, nodes[0].child, nodes[0].cut, gains[0] = 0, 0, task.pure_leaves[s.rows[0]], 0
        head, tail, n_nodes = 0, 1, 1
        if len(s.tallies):
            tally_node(ranks, s, signed(0), s.rows[: s.queue[0].size])
        while head < tail:
            waiting, head = s.queue[index(head)], head + 1
            node, here = signed(waiting.node), nodes[waiting.node]
            rows = s.rows[waiting.start : waiting.start + waiting.size]
            width, s.totals[0], weight = signed(1), waiting.total, waiting.total & mask
            if task.n_classes > 2:
                width = _assign_lanes(task, s, rows, shift)
            two_classes = task.n_classes > 0 and width == 1
            if _is_pure(s.totals[0], shift) if two_classes else _all_equal(task.y, rows):
                continue
            score, column, on_left, levels, threshold, missing_left = _best_split(
                ranks, task, s, waiting, rows, width, shift, least
            )
            if score < 0:
                here.cut = stored = _mixed_leaf(task, s, rows, out.shares, n_shares)
                for i in range(len(rows) if len(out.reached) else 0):
                    out.reached[rows[i]] = stored
                n_shares += task.n_classes > 2
                continue

            layout = ranks.layout[index(column)]
            start = waiting.start + half if waiting.start < half else waiting.start - half
            size, after = _partition(ranks, s, rows, start, layout, levels, threshold, missing_left)
            first_right = index(layout.bounds_at + after)
            above = min(ranks.lows[first_right], _LARGEST)
            value = threshold if task.random_cuts else np.float32(threshold / 2 + above / 2)
            value = value if value < above else ranks.highs[first_right - index(after > 0)]
            here.cut = levels if layout.kind == CATEGORICAL else np.float32(value).view(np.uint32)
            here.slot = 2 * column + (layout.kind == GAPPED and not missing_left)
            here.child = n_nodes - node
            gains[index(node)] = signed(score).view(np.float64) * weight * gain_unit
            if n_nodes < len(s.tallies) and waiting.depth + 1 < task.max_depth:
                tally_children(ranks, s, node, n_nodes, s.rows[start : start + len(rows)], size)

            total = on_left
            for _ in range(2):  # a child is a leaf until it is split, and is queued if it may be
                child, queued = nodes[index(n_nodes)], s.queue[index(tail)]
                child.slot, child.child, child.cut = 0, 0, task.pure_leaves[s.rows[index(start)]]
                queued.node, queued.start, queued.size = n_nodes, start, size
                queued.depth, queued.total, gains[index(n_nodes)] = waiting.depth + 1, total, 0
                tail += (size > 1) & ~(two_classes & _is_pure(total, shift))
                n_nodes, start, size = n_nodes + 1, start + size, len(rows) - size
                total = (s.totals[0] if width == 1 else weight) - total
        out.sizes[tree] = n_nodes
        root += n_nodes
    return n_shares


@inlined
def _best_split(
    ranks: Ranks, task: Task, s: Scratch, waiting: Any, rows: np.ndarray, width: int, shift: int,
    least: int,
) -> tuple[int, int, int, int, np.float32, bool]:  # fmt: skip
    """The score (negative if there is no split), the column, the left side's amount, the levels
    that go right, the threshold, and whether missing values go left.

    Columns are drawn past `n_tried` until one can be cut. A perfect split, which for two rows is
    any split, ends the search.
    """
    best, column, on_left, levels, threshold, missing_left = -1, 0, 0, 0, np.float32(0), False
    node, mask, tried, n_columns = signed(waiting.node), (1 << shift) - 1, 0, len(s.columns)
    weight, ones = waiting.total & mask, s.totals[0] >> shift
    if waiting.depth >= task.max_depth or len(rows) < task.min_split or weight < 2 * least:
        n_columns = 0
    perfect = ones * (weight - ones) * (1 - 1e-9) / (weight * weight)
    enough = np.float64(perfect if task.n_classes and width == 1 else np.inf).view(np.int64)
    n_wanted = max(task.fewest_tried, task.n_tried * len(rows) // signed(s.queue[0].size))
    n_wanted = 1 if len(rows) == 2 else n_wanted
    while tried < n_columns and best < (enough if tried < n_wanted else 0):
        n_drawn, used = max(1, min(BATCH, n_wanted - tried)), signed(0)
        for number in range(n_drawn):
            drawn = index(tried + draw(s.words, n_columns - tried))
            s.segments[number].column = picked = s.columns[drawn]
            s.columns[drawn], s.columns[index(tried)] = s.columns[index(tried)], picked
            tried += 1
        if len(ranks.lows) > _MOST_CACHED_BINS:
            _fetch_columns(ranks, task, s, n_drawn, rows)
        for number in range(n_drawn):
            used = lay_segments(ranks, task, s, node, rows, number, used, width, shift)
        score = best_place(s, used, width, shift, weight, least) if used else -1
        if score | PLACES - 1 <= best | PLACES - 1:
            continue
        best, place = score, ~score & PLACES - 1
        label, on_left = signed(s.labels[index(place)]), s.lefts[index(place)]
        segment = s.segments[index(label >> 8)]
        column, layout = signed(segment.column), ranks.layout[segment.column]
        threshold = ranks.highs[index(layout.bounds_at + (label & 255))]
        threshold = segment.threshold if task.random_cuts else threshold
        heavier_left = 2 * (on_left & mask) >= weight  # where what the node never saw will go
        missing_left = (segment.missing == LEFT) | (segment.missing == HEAVIER) & heavier_left
        if layout.kind == CATEGORICAL:
            levels, other = 0 if heavier_left else 0xFFFFFFFF, signed(segment.start)
            while other < used and s.labels[index(other)] >> 8 == label >> 8:
                levels ^= ((other > place) == heavier_left) << (s.labels[index(other)] & 255)
                other += 1
    return best, column, on_left, levels, threshold, missing_left


@inlined
def _fetch_columns(ranks: Ranks, task: Task, s: Scratch, n_drawn: int, rows: np.ndarray) -> None:
    """Read a little of each column drawn, so that their waits for memory overlap."""
    seen, n_rows = signed(0), len(s.node_of) - 1
    for number in range(n_drawn):
        layout = ranks.layout[s.segments[number].column]
        if task.random_cuts:
            seen += ranks.highs[layout.bounds_at] < ranks.lows[layout.bounds_at + layout.n_bins - 1]
        if layout.list_length:
            first, last = index(layout.list_at), index(layout.list_at + layout.list_length - 1)
            seen += ranks.listed_rows[first] + ranks.listed_rows[last] + ranks.listed_codes[first]
        elif 64 * len(rows) < 2 * n_rows:
            for i in range(min(len(rows), 8)):
                seen += ranks.codes[index(layout.codes_at + rows[i])]
        else:
            for line in range(min(n_rows + 63 >> 6, 8)):
                seen += ranks.codes[index(layout.codes_at + 64 * line)]
    s.words[0] = seen  # or the compiler would drop the reads


@inlined
def _is_pure(amount: int, shift: int) -> bool:
    return (amount >> shift == 0) | (amount >> shift == amount & (1 << shift) - 1)


@inlined
def _all_equal(y: np.ndarray, rows: np.ndarray) -> bool:
    n_equal = 1
    while n_equal < len(rows) and y[rows[index(n_equal)]] == y[rows[0]]:
        n_equal += 1
    return n_equal == len(rows)


@inlined
def _fill_bag(task: Task, s: Scratch, in_bag: np.ndarray) -> tuple[int, float, float]:
    """Queue the root. Returns the bits of its weight, and the scales of weights and of gains."""
    draws = s.spare
    for unit in range(task.n_units + 1):
        draws[unit] = unit < task.n_units and not task.n_draws
    for _ in range(task.n_draws):
        draws[index(draw(s.words, task.n_units))] += 1
    total = 0.0
    for row in range(len(in_bag) if task.weighted else 0):
        total += draws[task.units[row]] * task.weights[row]
    unit_weight = (1 << _WEIGHT_BITS) / total if task.weighted else 1.0
    n_rows = weight_sum = amount_sum = 0
    for row in range(len(in_bag)):
        count = draws[task.units[row]]
        s.weights[row] = max(int(count * task.weights[row] * unit_weight + 0.5), int(count > 0))
        in_bag[row], s.rows[index(n_rows)], s.node_of[row] = count > 0, row, 0xFFFFFFFF
        n_rows += count > 0
        weight_sum += s.weights[row]
    shift = 1
    while weight_sum >> shift:
        shift += 1
    target_unit = 1.0 if task.n_classes else float(1 << 62 - 2 * shift)
    for row in range(len(in_bag)):
        target = signed(np.rint(s.weights[row] * task.y[row] * target_unit))
        s.amounts[row] = amount = s.weights[row] + (target << shift)
        amount_sum += amount
    root = s.queue[0]
    root.node, root.start, root.size, root.depth, root.total = 0, 0, n_rows, 0, amount_sum
    return shift, unit_weight, 1 / (target_unit * target_unit * unit_weight)


@inlined
def _assign_lanes(task: Task, s: Scratch, rows: np.ndarray, shift: int) -> int:
    """Give a lane to each class in the node, and return how many. Two classes pack into one."""
    lane_of, n_lanes = s.totals[task.n_classes :], 0
    for label in range(task.n_classes):
        lane_of[label], s.totals[label] = -1, 0
    for i in range(len(rows)):
        row = rows[i]
        label = index(int(task.y[row]))
        if lane_of[label] < 0:
            lane_of[label] = n_lanes
            n_lanes += 1
        s.lanes[row], s.amounts[row] = lane_of[label] * LANE, s.weights[row]
        s.totals[index(lane_of[label])] += s.weights[row]
    if n_lanes > 2:
        return n_lanes
    for i in range(len(rows)):
        s.amounts[rows[i]] += s.weights[rows[i]] * (s.lanes[rows[i]] > 0) << shift
        s.lanes[rows[i]] = 0
    s.totals[0] += s.totals[1] + (s.totals[1] << shift)
    return 1


@inlined
def _partition(
    ranks: Ranks, s: Scratch, rows: np.ndarray, start: int, layout: Any, levels: int,
    threshold: np.float32, missing_left: bool,
) -> tuple[int, int]:  # fmt: skip
    """Copy the rows to `start`, those that go left first. Returns their count, and the least code
    on the right."""
    codes = ranks.codes[layout.codes_at :]
    if layout.codes_at < 0:
        codes = s.unlisted
        for cell in range(layout.list_at, layout.list_at + layout.list_length):
            if ranks.listed_rows[cell] == len(codes) - 1:
                for i in range(len(rows)):
                    codes[rows[i]] = ranks.listed_codes[cell]
        for cell in range(layout.list_at, layout.list_at + layout.list_length):
            codes[ranks.listed_rows[cell]] = ranks.listed_codes[cell]
    kind, highs = layout.kind, ranks.highs[index(layout.bounds_at) :]
    front, back, after = start, start + len(rows) - 1, 255
    if kind == PLAIN:  # the common case, kept lean
        for i in range(len(rows)):
            s.rows[index(front)] = s.rows[index(back)] = row = rows[i]
            code = signed(codes[row])
            left = signed(not highs[index(code)] > threshold)
            front, back, after = front + left, back + left - 1, min(after, code + 256 * left)
        return front - start, after
    exempt = layout.n_bins - 1 if missing_left else -1
    for i in range(len(rows)):
        s.rows[index(front)] = s.rows[index(back)] = row = rows[i]
        code = signed(codes[row])
        if kind == CATEGORICAL:
            left = ~levels >> code & 1
        else:
            left = (highs[index(code)] <= threshold) | (code == exempt)
        front, back, after = front + left, back + left - 1, min(after, code + 256 * left)
    return front - start, after


@inlined
def _mixed_leaf(task: Task, s: Scratch, rows: np.ndarray, shares: np.ndarray, at: int) -> int:
    """What the leaf stores: the bits of its mean or, past two classes, its row of `shares`."""
    total = mean = 0.0
    for i in range(len(rows)):
        total += s.weights[rows[i]]
        mean += s.weights[rows[i]] * task.y[rows[i]]
    if task.n_classes <= 2:
        return signed(np.float32(mean / total).view(np.uint32))
    for label in range(task.n_classes):
        shares[at, label] = 0
    for i in range(len(rows)):
        shares[at, index(int(task.y[rows[i]]))] += s.weights[rows[i]] / total
    return task.n_classes + at
