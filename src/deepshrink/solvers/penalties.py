"""The ridge-and-bridge family: (1 - l1_ratio) / 2 * w**2 + l1_ratio * |w|**power a weight."""

from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit

from deepshrink.errors import InputError, check_choice

# What each named penalty fixes: (l1_ratio, power). None leaves it to the user.
NAMED: dict[str, tuple[float | None, float | None]] = {
    "none": (0.0, 1.0),
    "ridge": (0.0, 1.0),
    "lasso": (1.0, 1.0),
    "elasticnet": (None, 1.0),
    "bridge": (1.0, None),
    "ridge_bridge": (None, None),
}
_AUTO_L1_RATIOS = (0.02, 0.2, 0.8)
_AUTO_POWERS = (0.5, 2 / 3, 1.5)


@dataclass(frozen=True)
class Penalty:
    """The shape of a penalty, and conversions between its two published forms.

    Parameters
    ----------
    l1_ratio : float
        The bridge part's share, from 0 (ridge) to 1.
    power : float
        Of the bridge part; 1 is the lasso.

    Examples
    --------
    >>> penalty, strength = Penalty.from_two_strengths(ridge=1.0, bridge=2.0)
    >>> penalty.l1_ratio, strength, penalty.lambda_new
    (0.5, 4.0, 0.0)
    """

    l1_ratio: float
    power: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise InputError(f"l1_ratio must be between 0 and 1; got {self.l1_ratio!r}.")
        if not (isinstance(self.power, Real) and 0 < self.power < np.inf):
            raise InputError(f"power must be a positive number; got {self.power!r}.")

    @classmethod
    def from_two_strengths(
        cls, ridge: float, bridge: float, power: float = 1.0
    ) -> tuple["Penalty", float]:
        """The shape and strength of ``ridge * sum(w**2) + bridge * sum(|w|**power)``."""
        strength = 2 * ridge + bridge
        return cls(bridge / strength, power), strength

    @classmethod
    def from_lambda_new(cls, lambda_new: float, power: float = 1.0) -> "Penalty":
        """The shape that has this `lambda_new`."""
        return cls(float(expit(lambda_new)), power)

    @property
    def lambda_new(self) -> float:
        """Behzadi's single parameter, log(bridge / (2 * ridge))."""
        return float(logit(self.l1_ratio))

    @property
    def makes_zeros(self) -> bool:
        """Whether the penalty sets weights to exactly zero."""
        return self.l1_ratio > 0 and self.power <= 1

    def two_strengths(self, strength: float) -> tuple[float, float]:
        """The inverse of `from_two_strengths`."""
        return strength * (1 - self.l1_ratio) / 2, strength * self.l1_ratio

    def value(self, weights: np.ndarray) -> np.ndarray:
        """For each weight, at unit strength."""
        ridge, bridge = self.two_strengths(1.0)
        return ridge * weights**2 + bridge * np.abs(weights) ** self.power

    def subgradient(self, weights: Any) -> Any:
        """For each weight, at unit strength; 0 at 0, where a power under 1 has none."""
        sizes = abs(weights) + (weights == 0)
        bridge = self.power * weights / sizes * sizes ** (self.power - 1)
        return (1 - self.l1_ratio) * weights + self.l1_ratio * bridge


def candidate_penalties(name: str, l1_ratio: Any, power: Any) -> list[Penalty]:
    """The shapes to try. `l1_ratio` and `power` are each a number, several, or "auto"."""
    check_choice("penalty", name, NAMED)
    fixed_ratio, fixed_power = NAMED[name]
    ratios = _values(l1_ratio if fixed_ratio is None else fixed_ratio, _AUTO_L1_RATIOS)
    powers = _values(power if fixed_power is None else fixed_power, _AUTO_POWERS)
    if not (ratios and powers):
        raise InputError("l1_ratio and power each need at least one value.")
    return [Penalty(*pair) for pair in product(ratios, powers)]


def _values(given: Any, automatic: tuple[float, ...]) -> list[Any]:
    if isinstance(given, str) and given == "auto":
        return list(automatic)
    return np.atleast_1d(given).tolist()
