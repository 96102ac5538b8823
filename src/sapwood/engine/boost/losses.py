"""What boosting can minimise. A loss is a small class here and a branch of ``gradients.fill_block``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sapwood.engine.boost.state import Objective
from sapwood.errors import InputError

SQUARED, PINBALL, HUBER, TWEEDIE, LOGISTIC, SOFTMAX, GIVEN = range(7)


class Loss:
    """``raw`` is by outputs and rows. The kernels' loss, times ``factor`` and plus ``constant``, is ``by_row``."""

    name: ClassVar[str]
    link: ClassVar[str] = "identity"
    factor: ClassVar[float] = 1.0

    @property
    def objective(self) -> Objective:
        raise NotImplementedError

    def by_row(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Return each row's loss."""
        raise NotImplementedError

    def intercept(self, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return the best constant for each output."""
        raise NotImplementedError

    def standardise(self, y: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return a target near zero or one, what that takes off the scores, and what it divides the loss by."""
        return (y - intercept, intercept, 1.0) if self.link == "identity" else (y, np.zeros_like(intercept), 1.0)

    def constant(self, y: np.ndarray) -> np.ndarray | float:
        return 0.0

    def check(self, y: np.ndarray) -> None:
        """Refuse a target outside the loss's domain."""


class SquaredError(Loss):
    name = "squared_error"
    objective = Objective(SQUARED)

    def by_row(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return (y - raw[0]) ** 2

    def intercept(self, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
        residuals = y - offset
        return np.array([residuals[0] + np.average(residuals - residuals[0], weights=weight)])


@dataclass
class Quantile(Loss):
    name = "quantile"
    quantile: float = 0.5

    @property
    def objective(self) -> Objective:
        return Objective(PINBALL, self.quantile, leaf_quantile=self.quantile)

    def by_row(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return self.factor * (y - raw[0]) * (self.quantile - (y < raw[0]))

    def intercept(self, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return np.quantile(y - offset, [self.quantile], weights=weight, method="inverted_cdf")


class AbsoluteError(Quantile):
    name = "absolute_error"
    factor = 2.0


@dataclass
class Huber(Loss):
    name = "huber"
    delta: float

    @staticmethod
    def usual_delta(y: np.ndarray) -> float:
        """Return 1.345 robust standard deviations, which costs 5% of efficiency on normal errors."""
        deviations = np.abs(y - np.median(y))
        return float(1.345 * 1.4826 * np.median(deviations) or deviations.mean() or 1.0)

    @property
    def objective(self) -> Objective:
        return Objective(HUBER, self.delta)

    def by_row(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        clipped = np.clip(y - raw[0], -self.delta, self.delta)
        return clipped * (y - raw[0] - clipped / 2)

    def intercept(self, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
        centre = Quantile().intercept(y, weight, offset)
        for _ in range(20):
            centre += np.average(np.clip(y - offset - centre, -self.delta, self.delta), weights=weight)
        return centre


@dataclass
class Tweedie(Loss):
    """The deviance of a mean whose variance grows as its ``power``."""

    name = "tweedie"
    link = "log"
    factor = 2.0
    power: float = 1.5

    @property
    def objective(self) -> Objective:
        return Objective(TWEEDIE, self.power, max_step=2.0)  # Newton's step overshoots far from the mean

    def standardise(self, y: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        unit = y.mean() or 1.0
        return y / unit, np.log([unit]), unit ** (2 - self.power)

    def _less_constant(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        def integral(rate: float) -> np.ndarray:
            return np.exp(rate * raw) / rate if rate else raw

        return 2 * (integral(2 - self.power) - y * integral(1 - self.power))

    def constant(self, y: np.ndarray) -> np.ndarray:
        return np.where(y > 0, -self._less_constant(y, np.log(np.where(y > 0, y, 1))), 0)

    def by_row(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return self._less_constant(y, raw[0]) + self.constant(y)

    def intercept(self, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
        observed = np.sum(weight * y * np.exp((1 - self.power) * offset))
        return np.log([max(observed / np.sum(weight * np.exp((2 - self.power) * offset)), 1e-100)])

    def check(self, y: np.ndarray) -> None:
        wrong = y <= 0 if self.power == 2 else y < 0
        if wrong.any():
            bound = "above 0" if self.power == 2 else "of 0 or more"
            raise InputError(f"The {self.name} loss needs targets {bound}, but row {wrong.argmax()} has {y[wrong][0]}.")


@dataclass
class Poisson(Tweedie):
    name = "poisson"
    power: float = 1.0


@dataclass
class Gamma(Tweedie):
    name = "gamma"
    power: float = 2.0


class Logistic(Loss):
    name = "log_loss"
    link = "logit"
    objective = Objective(LOGISTIC, max_step=10.0)

    def by_row(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.log1p(np.exp(-np.abs(raw[0]))) + np.maximum(raw[0], 0) - y * raw[0]

    def intercept(self, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
        share = np.average(y, weights=weight)
        odds = np.log([max(share, 1e-18) / max(1 - share, 1e-18)]) - offset.mean()
        for _ in range(20 if offset.any() and 0 < share < 1 else 0):
            p = 0.5 + np.tanh((odds + offset) / 2) / 2
            odds += np.clip(np.sum(weight * (y - p)) / max(np.sum(weight * p * (1 - p)), 1e-300), -2, 2)
        return odds


@dataclass
class Softmax(Loss):
    name = "log_loss"
    link = "logit"
    objective = Objective(SOFTMAX, max_step=10.0)
    n_classes: int

    def by_row(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        raw = raw - raw.max(axis=0)
        return np.log(np.exp(raw).sum(axis=0)) - raw[y.astype(np.intp), np.arange(y.size)]

    def intercept(self, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(np.bincount(y.astype(np.intp), weight, self.n_classes) / weight.sum(), 1e-18))


@dataclass
class Custom(Loss):
    """A user's ``function(y, raw)``, which returns the gradient and the hessian of their loss by ``raw``."""

    name = "custom"
    objective = Objective(GIVEN)
    function: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

    def standardise(self, y: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return y, np.zeros(1), 1.0

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Return the negative gradient and the hessian."""
        answer = self.function(y.copy(), raw.copy())
        try:
            gradient, hessian = (np.broadcast_to(np.asarray(part, float), y.shape) for part in answer)
        except (TypeError, ValueError):
            raise InputError("A loss function must return a gradient and a hessian, each by row.") from None
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all() and (hessian >= 0).all() and hessian.any()):
            raise InputError("A loss function must return finite numbers, and a hessian that is positive.")
        return np.array([-gradient, hessian])

    def intercept(self, y: np.ndarray, weight: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Find where the summed gradient changes sign, by doubling and then halving."""

        def slope(constant: float) -> float:
            return float(np.sum(weight * self.derivatives(y, offset + constant)[0]))

        way = np.sign(slope(0.0))
        near, far = 0.0, way
        while way * slope(far) > 0 and abs(far) < 2.0**100:
            near, far = far, 2 * far
        for _ in range(50):
            middle = (near + far) / 2
            near, far = (middle, far) if way * slope(middle) > 0 else (near, middle)
        return np.array([far])


class CustomLogit(Custom):
    link = "logit"
