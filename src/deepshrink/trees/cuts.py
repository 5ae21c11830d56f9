"""The compiled search for a node's best cut, in the terms of `workspace`.

The bins of several columns lie end to end in `sums`, a segment for each, so that one loop, which
the compiler vectorises, scores all their cuts. The loops over rows avoid branches, since in small
nodes a mispredicted branch costs more than the arithmetic.
"""

from typing import Any

import numpy as np

from deepshrink.compiled import index, inlined, signed
from deepshrink.trees.ranks import CATEGORICAL, GAPPED, PLAIN, Ranks
from deepshrink.trees.workspace import (
    BATCH,
    HEAVIER,
    LANE,
    LEFT,
    PLACES,
    RIGHT,
    Scratch,
    Task,
    draw,
)

_LIST_ADVANTAGE = 3  # a listed cell is about this many times cheaper than a row


@inlined
def lay_segments(
    ranks: Ranks, task: Task, s: Scratch, node: int, rows: np.ndarray, number: int, at: int,
    width: int, shift: int,
) -> int:  # fmt: skip
    """Tally the column of segment `number` from place `at`, and return the next free place."""
    segment, tag = s.segments[number], 256 * number
    layout = ranks.layout[segment.column]
    codes, bounds_at = ranks.codes[index(layout.codes_at) :], index(layout.bounds_at)
    segment.start, segment.missing = at, RIGHT
    tallied = node < len(s.tallies) and 2 * len(rows) >= layout.n_bins
    listed = layout.codes_at < 0 or 0 < layout.list_length <= _LIST_ADVANTAGE * len(rows)
    one_cut = task.random_cuts and layout.kind == PLAIN
    if listed and not tallied:
        if s.node_of[rows[0]] != node:
            for i in range(len(rows)):
                s.node_of[rows[i]] = node
            s.node_of[len(s.node_of) - 1] = node
        count = _tally_list(s, ranks, layout, node, len(rows), width, number, one_cut)
    elif one_cut:
        low, high = index(255), index(0)
        for i in range(len(rows)):
            low, high = min(low, index(codes[rows[i]])), max(high, index(codes[rows[i]]))
        if low == high:
            return at
        threshold = _random_threshold(
            s.words, ranks.highs[bounds_at + low], ranks.lows[bounds_at + high]
        )
        on_right = 0
        for i in range(len(rows)):
            right = ranks.highs[bounds_at + codes[rows[i]]] > threshold
            if width == 1:  # a register is quicker to add to than memory
                on_right += s.amounts[rows[i]] * right
            else:
                s.sums[index(at) + index(right) + s.lanes[rows[i]]] += s.amounts[rows[i]]
        if width == 1:
            s.sums[index(at)], s.sums[index(at + 1)] = s.totals[0] - on_right, on_right
        segment.threshold, s.labels[index(at)] = threshold, tag
        return _close(s, at + 2, width)
    elif 2 * len(rows) < layout.n_bins:
        count = _tally_few(s, codes, rows, at, tag)
    else:
        count = signed(layout.n_bins)
        if tallied:
            for code in range(count):
                s.sums[index(at + code)] = s.tallies[index(node), bounds_at + index(code)]
        else:
            for i in range(len(rows)):
                s.sums[index(at) + codes[rows[i]] + s.lanes[rows[i]]] += s.amounts[rows[i]]
        for code in range(count):
            s.labels[index(at + code)] = tag + code
        if layout.kind != PLAIN:  # close the gaps
            count = 0
            for code in range(layout.n_bins):
                s.labels[index(at + count)] = tag + code
                count += _move(s.sums, at + code, at + count, width, np.bool_(False)) != 0
    if count > 1 and layout.kind != PLAIN:
        count = _arrange(ranks, task, s, layout, number, count, width, shift)
    return _close(s, at + count, width) if count else at


@inlined
def _arrange(
    ranks: Ranks, task: Task, s: Scratch, layout: Any, number: int, count: int, width: int,
    shift: int,
) -> int:  # fmt: skip
    """Rework a segment of `count` occupied places for categories, missing values or a random cut,
    so that the cuts allowed lie between neighbours. Returns how many places it now takes."""
    segment, move, copy = s.segments[number], np.bool_(False), np.bool_(True)
    at, last = signed(segment.start), segment.start + count - 1
    lows, highs = ranks.lows[layout.bounds_at :], ranks.highs[layout.bounds_at :]
    gapped = layout.kind == GAPPED and s.labels[index(last)] & 255 == layout.n_bins - 1
    n_known = count - gapped
    if layout.kind == GAPPED and not gapped:
        segment.missing = HEAVIER
    if layout.kind == CATEGORICAL:
        _order_levels(s, at, count, width, shift, task.random_cuts)
    if task.random_cuts:
        n_left = n_known
        if layout.kind == CATEGORICAL:
            n_left = 1 + draw(s.words, count - 1)
        elif gapped and draw(s.words, n_known) == 0:  # the known against the missing
            segment.threshold = highs[s.labels[last - 1] & 255]
        else:
            below, above = highs[s.labels[at] & 255], lows[s.labels[at + n_known - 1] & 255]
            segment.threshold, n_left = _random_threshold(s.words, below, above), 0
            for place in range(at, at + n_known):
                n_left += highs[s.labels[index(place)] & 255] <= segment.threshold
            if gapped and draw(s.words, signed(2)):
                segment.missing = LEFT
                _move(s.sums, last, at, width, move)
        for place in range(at, last):  # all that is left to score is the one cut
            _move(s.sums, place, at + n_left - 1 if place < at + n_left else last, width, move)
    elif gapped and n_known > 1:  # a second segment, with the missing values on the left
        twin = s.segments[number + BATCH]
        twin.column, twin.start, twin.missing = segment.column, last + 1, LEFT
        for place in range(at, last + 1):
            s.labels[index(place + count)] = s.labels[index(place)] + 256 * BATCH
            _move(s.sums, place, place + count if place < last else last + 1, width, copy)
        _close(s, last + 1, width)
        return count + n_known
    return count


@inlined
def best_place(s: Scratch, used: int, width: int, shift: int, weight: int, least: int) -> int:
    """Score the cut after each place, and clear `sums`. Negative if none leaves `least` a side.

    The result is the bits of the best score, a float, with the place in the last 12 bits, so that
    a plain maximum finds both. The score is the fall in squared error over the node's weight.
    """
    padded, mask, best = used + 7 & -8, (1 << shift) - 1, -1
    lefts, squares = s.lefts, s.floats
    if width > 1:
        for place in range(padded):
            lefts[place], squares[place] = 0, 0.0
        for lane in range(width):
            running, sums = 0, s.sums[lane * LANE :]
            for place in range(padded):
                sums[place] = running = running + sums[place]
                lefts[place] += running
        for lane in range(width):
            share, sums = s.totals[lane] / weight, s.sums[lane * LANE :]
            for place in range(padded):
                squares[place] += (sums[place] - share * lefts[place]) ** 2 / 2
                sums[place] = 0
    else:
        running = 0
        for block in range(padded >> 3):
            for place in range(8):
                lefts[8 * block + place] = running = running + s.sums[8 * block + place]
                s.sums[8 * block + place] = 0
    mean = (s.totals[0] >> shift) / weight
    for place in range(padded if used > 2 else 1):
        left = lefts[place] & mask
        square = squares[place] if width > 1 else ((lefts[place] >> shift) - mean * left) ** 2
        score = np.float64(square / (float(left) * float(weight - left))).view(np.int64)
        too_light = (left - least | weight - left - least) >> 63
        best = max(best, (score | PLACES - 1) - place | too_light)
    return best


@inlined
def _tally_few(s: Scratch, codes: np.ndarray, rows: np.ndarray, at: int, tag: int) -> int:
    """Fill a place for each code present, from `at` on, and return how many.

    A code's place is the number of bits set below its own: a sort with no branch.
    """
    words, one, six, low = s.words, index(1), index(6), index(63)
    words[0] = words[1] = words[2] = words[3] = 0
    for i in range(len(rows)):
        words[codes[rows[i]] >> six] |= one << (codes[rows[i]] & low)
    count = index(at)
    for word in range(4):
        words[4 + word] = count
        count += _count_bits(words[word])
    for i in range(len(rows)):
        row = rows[i]
        code = index(codes[row])
        place = words[(code >> six) + index(4)]
        place += _count_bits(words[code >> six] & (one << (code & low)) - one)
        s.labels[place] = code + index(tag)
        s.sums[place + s.lanes[row]] += s.amounts[row]
    return signed(count) - at


@inlined
def _tally_list(
    s: Scratch, ranks: Ranks, layout: Any, node: int, n_rows: int, width: int, number: int,
    one_cut: bool,
) -> int:  # fmt: skip
    """As `_tally_few`, from the cells that are not of the common value. That one gets the rest.

    With `one_cut`, a cut is drawn, and only its two sides get places.
    """
    segment, tag, codes = s.segments[number], 256 * number, ranks.listed_codes[layout.list_at :]
    rows, highs = ranks.listed_rows[layout.list_at :], ranks.highs[layout.bounds_at :]
    stand_in, n_kept = len(s.node_of) - 1, 0
    for cell in range(layout.list_length):
        s.spare[index(n_kept)] = cell
        n_kept += s.node_of[rows[cell]] == node
    if n_kept == 1:
        return 0
    if n_kept > n_rows:  # no row has the common value
        for kept in range(n_kept - 1):
            if rows[s.spare[kept]] == stand_in:
                s.spare[kept], s.spare[kept + 1] = s.spare[kept + 1], s.spare[kept]
        n_kept -= 1
    if one_cut:
        low, high = codes[s.spare[0]], codes[s.spare[index(n_kept - 1)]]
        if low == high:
            return 0
        above = ranks.lows[index(layout.bounds_at + high)]
        segment.threshold = _random_threshold(s.words, highs[low], above)
    at = signed(segment.start)
    last, previous, common, listed = at - 1, -1, at, 0
    for kept in range(n_kept):
        row, code = rows[s.spare[kept]], signed(codes[s.spare[kept]])
        if one_cut:
            code = signed(highs[index(code)] > segment.threshold)
        last += code != previous
        s.labels[index(last)], previous = tag + code, code
        common = last if row == stand_in else common
        s.sums[index(last) + s.lanes[row]] += s.amounts[row]
        listed += s.amounts[row]
    for lane in range(width):
        if width > 1:
            listed = 0
            for place in range(at, last + 1):
                listed += s.sums[index(lane * LANE + place)]
        s.sums[index(lane * LANE + common)] += s.totals[lane] - listed
    return last + 1 - at


@inlined
def _order_levels(s: Scratch, at: int, count: int, width: int, shift: int, shuffle: bool) -> None:
    """Sort categories by their mean target, or by their share of the node's commonest class."""
    commonest = 0
    for lane in range(width):
        commonest = lane if s.totals[lane] > s.totals[commonest] else commonest
    for level in range(count):
        target, label = s.sums[index(commonest * LANE + at + level)], s.labels[index(at + level)]
        total = _move(s.sums, at + level, at + count + level, width, np.bool_(False))
        key = (target >> shift if width == 1 else target) / (total & (1 << shift) - 1)
        s.floats[level] = draw(s.words, signed(1 << 31)) if shuffle else key
        s.labels[index(at + count + level)] = label
    for level in range(count):
        place = at
        for other in range(count):
            tied = (s.floats[other] == s.floats[level]) & (other < level)
            place += (s.floats[other] < s.floats[level]) | tied
        s.labels[index(place)] = s.labels[index(at + count + level)]
        _move(s.sums, at + count + level, place, width, np.bool_(False))


@inlined
def _random_threshold(words: np.ndarray, below: np.float32, above: np.float32) -> np.float32:
    share = draw(words, signed(1 << 30)) / (1 << 30)
    value = np.float32(below + (np.float64(above) - below) * share)
    return value if value < above else below


@inlined
def _move(sums: np.ndarray, source: int, target: int, width: int, keep: bool) -> int:
    """Add one place to another, and empty it unless `keep`. Returns its sum over the lanes."""
    total, end = 0, source + width * LANE
    while source < end:
        amount = sums[index(source)]
        sums[index(source)] = amount * keep
        sums[index(target)] += amount
        source, target, total = source + LANE, target + LANE, total + amount
    return total


@inlined
def _close(s: Scratch, end: int, width: int) -> int:
    """Take the node's totals off a segment's last place, so that running sums return to zero."""
    s.sums[index(end - 1)] -= s.totals[0]
    for lane in range(1, width):
        s.sums[index(lane * LANE + end - 1)] -= s.totals[lane]
    return end


@inlined
def _count_bits(x: np.uint64) -> np.uint64:
    """The compiler knows this idiom, and emits one instruction."""
    x -= x >> index(1) & index(0x5555555555555555)
    x = (x & index(0x3333333333333333)) + (x >> index(2) & index(0x3333333333333333))
    x = x + (x >> index(4)) & index(0x0F0F0F0F0F0F0F0F)
    return x * index(0x0101010101010101) >> index(56)
