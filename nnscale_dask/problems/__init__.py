"""Classification problems whose truth is known."""

from .base import Problem, ProductProblem
from .bounded import Cube, IdenticalClasses, Step, Torus, UniformTriangle
from .gaussian import GaussianMixture, GaussianPair
from .harder import LabelNoise, StudentPair
from .wrappers import Embedded, NoiseFeatures

__all__ = [
    "Cube",
    "Embedded",
    "GaussianMixture",
    "GaussianPair",
    "IdenticalClasses",
    "LabelNoise",
    "NoiseFeatures",
    "Problem",
    "ProductProblem",
    "Step",
    "StudentPair",
    "Torus",
    "UniformTriangle",
]
