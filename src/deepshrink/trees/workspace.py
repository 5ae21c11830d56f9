"""What the compiled grower is given: its task, room to work in, and room for its results.

Each row of a node adds an integer, its amount, to the bin that it falls in. For a number or two
classes the amount packs the row's weight (the low `shift` bits) with its weighted target, so one
addition serves both. With more classes in the node, each has its own lane of weights; `width`
counts the lanes. Sums of integers are exact, so every way of tallying gives the same tree.
"""

from typing import NamedTuple

import numpy as np

from deepshrink.compiled import index, inlined, signed

BATCH = 8  # columns scored together
PLACES = 2 * 256 * BATCH  # a column has two segments at most
LANE = PLACES + 24  # room for padding, and lanes that do not collide in the cache
RIGHT, LEFT, HEAVIER = range(3)  # the side that missing values take

_WAITING = np.dtype(
    [("node", "u4"), ("start", "u4"), ("size", "u4"), ("depth", "u4"), ("total", "i8")]
)
_SEGMENT = np.dtype([("column", "u4"), ("start", "u4"), ("threshold", "f4"), ("missing", "u4")])


class Task(NamedTuple):
    y: np.ndarray  # class numbers, or a number scaled into [-1, 1]
    pure_leaves: np.ndarray  # for each row, what a leaf of such rows stores
    weights: np.ndarray
    units: np.ndarray  # what the bootstrap draws; rows of no weight have the unit n_units
    n_units: int
    n_draws: int  # of units, for a bag; 0 takes each once
    n_classes: int
    weighted: bool
    random_cuts: bool
    n_tried: int  # at the root; a node tries its share of these, by its rows
    fewest_tried: int
    max_depth: int
    most_leaves: int
    min_split: int
    min_leaf: float


class Grown(NamedTuple):
    nodes: np.ndarray
    gains: np.ndarray
    shares: np.ndarray
    sizes: np.ndarray
    in_bag: np.ndarray
    reached: np.ndarray  # empty or, for a lone tree, `pure_leaves`, for mixed leaves to overwrite


class Scratch(NamedTuple):
    rows: np.ndarray  # two halves, which the levels of a tree use in turn
    spare: np.ndarray
    node_of: np.ndarray  # by row, like the next four
    lanes: np.ndarray
    weights: np.ndarray
    amounts: np.ndarray
    unlisted: np.ndarray
    queue: np.ndarray
    segments: np.ndarray
    labels: np.ndarray  # by place: 256 * segment + code
    sums: np.ndarray  # by lane and place; all zero between batches
    lefts: np.ndarray  # the running sums of `sums`
    floats: np.ndarray
    totals: np.ndarray  # by lane, then each class's lane
    words: np.ndarray  # 256 bits for the codes present, 4 running counts, the random state
    columns: np.ndarray
    tallies: np.ndarray  # by node and bin of the table, for a tree's first nodes; see `tallies`


def new_scratch(task: Task, n_columns: int, tallied: tuple[int, int]) -> Scratch:
    """Only what is read before it is written is cleared; clearing all slows a lone tree."""
    n_lanes, n = task.n_classes if task.n_classes > 2 else 1, len(task.y) + 1
    return Scratch(
        rows=np.empty(2 * n, "u4"),
        spare=np.empty(n, "u4"),
        node_of=np.empty(n, "u4"),
        lanes=np.zeros(n, "u4"),
        weights=np.empty(n, "i8"),
        amounts=np.empty(n, "i8"),
        unlisted=np.empty(n, "u1"),
        queue=np.empty(min(n + 1, 2 * task.most_leaves), _WAITING),
        segments=np.zeros(2 * BATCH, _SEGMENT),
        labels=np.zeros(LANE, "u2"),
        sums=np.zeros(n_lanes * LANE, "i8"),
        lefts=np.zeros(LANE, "i8"),
        floats=np.zeros(LANE, "f8"),
        totals=np.zeros(2 * n_lanes, "i8"),
        words=np.zeros(9, "u8"),
        columns=np.empty(n_columns, "u4"),
        tallies=np.empty(tallied, "i8"),
    )


@inlined
def draw(words: np.ndarray, limit: int) -> int:
    """A whole number below `limit`, from the high bits of Knuth's 64-bit linear generator."""
    words[8] = state = words[8] * index(6364136223846793005) + index(1442695040888963407)
    return signed((state >> index(32)) * index(limit) >> index(32))
