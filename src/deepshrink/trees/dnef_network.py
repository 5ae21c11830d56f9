"""DNEF's layers: boosting chains that run side by side and pass their mistakes to one another."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from deepshrink.base import Outcome

# Given a node's number, a weight for every row and a seed: the fitted classifier, and the class
# number that it gives each row. Rows of no weight may get any.
Learn = Callable[[int, np.ndarray, int], tuple[Any, np.ndarray]]


@dataclass(frozen=True)
class Strategy:
    """The thresholds that the paper calls γ, ε, μ and ρ, and whether a stuck node starts afresh."""

    error_threshold: float
    accuracy_threshold: float
    size_limit: float
    transfer_share: float
    redraw: bool

    def vote(self, error: float, n_classes: int) -> float:
        """AdaBoost's vote, continued along its tangent below γ, and rooted where above 1."""
        if error >= 1 - 1 / n_classes - 1e-12:
            return 0.0
        knee = max(error, self.error_threshold)
        vote = np.log((n_classes - 1) * (1 - knee) / knee) / 2
        vote += (knee - error) / (2 * knee * (1 - knee))
        return float(np.sqrt(vote) if vote > 1 else max(vote, 0))


@dataclass(frozen=True)
class Rows:
    """Row numbers, which may repeat, and a weight for each."""

    numbers: np.ndarray
    weights: np.ndarray

    def __getitem__(self, places: Any) -> "Rows":
        return Rows(self.numbers[places], self.weights[places])

    def __len__(self) -> int:
        return len(self.numbers)

    @classmethod
    def joined(cls, parts: list["Rows"]) -> "Rows":
        numbers, weights = zip(*((part.numbers, part.weights) for part in parts), strict=True)
        return cls(np.concatenate(numbers), np.concatenate(weights))


@dataclass(frozen=True)
class Member:
    """What one node learned in one layer."""

    classifier: Any
    vote: float
    n_rows: int
    senders: list[int]  # the nodes that offered it rows before it learned, while it had room
    outbox: Rows


@dataclass(frozen=True)
class TrainedNetwork:
    layers: list[list[Member]]
    outcome: Outcome  # its weights mark the rows that it could draw
    unseen: np.ndarray  # those of them that no node drew


class Node:
    """One boosting chain. Its random numbers are its own, so threads cannot reorder them."""

    def __init__(self, number: int, outcome: Outcome, strategy: Strategy, learn: Learn) -> None:
        self.number, self.outcome, self.strategy, self.learn = number, outcome, strategy, learn
        self.random = np.random.default_rng([outcome.seed, number])
        self.drawn = np.zeros(len(outcome.y), dtype=bool)
        self.most_rows = int(strategy.size_limit * np.count_nonzero(outcome.weights))

    def advance(self, last_layer: list[Future[Member]]) -> Member:
        """Learn for one more layer. A full node does not wait for the others."""
        if not last_layer:
            self.draw()
            return self.step([])
        last_layer[self.number].result()
        others = range(len(last_layer)) if len(self.rows) < self.most_rows else []
        offers = {k: last_layer[k].result().outbox for k in others if k != self.number}
        return self.step(self.receive(offers))

    def draw(self) -> None:
        """A bootstrap within each class, so that no classifier misses a rare one."""
        y, weights = self.outcome.y, self.outcome.weights
        classes = (np.flatnonzero((y == k) & (weights > 0)) for k in range(self.outcome.n_classes))
        drawn = np.concatenate(
            [rows[self.random.integers(len(rows), size=len(rows))] for rows in classes if len(rows)]
        )
        drawn.sort()
        self.drawn[drawn] = True
        self.rows = Rows(drawn, weights[drawn] / weights[drawn].sum())

    def receive(self, offers: dict[int, Rows]) -> list[int]:
        """Append the offered rows, the heaviest first, while there is room. Returns the senders."""
        senders = [number for number, rows in offers.items() if len(rows)]
        if senders:
            offered, room = Rows.joined(list(offers.values())), self.most_rows - len(self.rows)
            if len(offered) > room:
                offered = offered[np.argsort(-offered.weights, kind="stable")[:room]]
            self.rows = Rows.joined([self.rows, offered])
        return senders

    def step(self, senders: list[int]) -> Member:
        """Fit one classifier, give it a vote, reweight the rows, and fill the outbox."""
        y, strategy = self.outcome.y, self.strategy
        numbers, weights = self.rows.numbers, self.rows.weights
        seed = int(self.random.integers(2**31 - 1))
        classifier, predicted = self.learn(self.number, np.bincount(numbers, weights, len(y)), seed)
        wrong = np.flatnonzero((predicted != y).take(numbers))
        total, mistakes = weights.sum(), weights.take(wrong)
        error = float(mistakes.sum() / total)
        vote = strategy.vote(error, self.outcome.n_classes)

        factors = np.exp([-vote, vote])
        factors /= total * (factors @ [1 - error, error])  # so that the weights sum to 1
        weights *= factors[0]
        mistakes *= factors[1]
        weights[wrong] = mistakes
        is_weak = 1 - len(wrong) / len(numbers) < strategy.accuracy_threshold
        sent = slice(None if is_weak and strategy.transfer_share else 0)
        outbox = Rows(numbers.take(wrong[sent]), mistakes[sent] * strategy.transfer_share)
        # With no mistake or no vote the weights stay as they are, and so would the classifier.
        if strategy.redraw and (error == 0 or vote == 0):
            self.draw()
        return Member(classifier, vote, len(numbers), senders, outbox)


def train_networks(
    outcomes: list[Outcome],
    learn: Learn,
    strategy: Strategy,
    n_layers: int,
    n_nodes: int,
    n_jobs: int | None,
) -> list[TrainedNetwork]:
    """A network for each outcome.

    No layer waits for the whole of the last, which would idle one of two threads on three nodes.
    Steps start in the order of their layers, so whatever one waits for has already started.
    """
    networks = [[Node(k, outcome, strategy, learn) for k in range(n_nodes)] for outcome in outcomes]
    steps: list[list[list[Future[Member]]]] = [[[]] for _ in networks]
    pool = ThreadPoolExecutor(effective_n_jobs(n_jobs))
    try:
        for _ in range(n_layers):
            for nodes, layers in zip(networks, steps, strict=True):
                layers.append([pool.submit(node.advance, layers[-1]) for node in nodes])
        return [_finished(nodes, layers[1:]) for nodes, layers in zip(networks, steps, strict=True)]
    finally:
        pool.shutdown(cancel_futures=True)


def _finished(nodes: list[Node], steps: list[list[Future[Member]]]) -> TrainedNetwork:
    layers, outcome = [[step.result() for step in layer] for layer in steps], nodes[0].outcome
    drawn = np.any([node.drawn for node in nodes], axis=0)
    return TrainedNetwork(layers, outcome, np.flatnonzero(outcome.weights * ~drawn))
