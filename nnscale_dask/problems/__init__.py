"""Problems of classification and regression whose truth is known."""

from .base import Problem, ProductProblem, RegressionProblem
from .bounded import Cube, IdenticalClasses, Step, Torus, UniformTriangle
from .gaussian import GaussianMixture, GaussianPair
from .harder import LabelNoise, StudentPair
from .regression import RegressionTorus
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
    "RegressionProblem",
    "RegressionTorus",
    "Step",
    "StudentPair",
    "Torus",
    "UniformTriangle",
]
