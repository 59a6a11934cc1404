"""Classification problems whose truth is known."""

from .base import Problem, ProductProblem
from .bounded import Cube, IdenticalClasses, Step, Torus, UniformTriangle
from .gaussian import GaussianMixture, GaussianPair
from .wrappers import Embedded, NoiseFeatures

__all__ = [
    "Cube",
    "Embedded",
    "GaussianMixture",
    "GaussianPair",
    "IdenticalClasses",
    "NoiseFeatures",
    "Problem",
    "ProductProblem",
    "Step",
    "Torus",
    "UniformTriangle",
]
