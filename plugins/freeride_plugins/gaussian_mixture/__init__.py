"""Gaussian mixtures, fitted by expectation maximization (EM)."""

from freeride_plugins.gaussian_mixture.model import Mixture
from freeride_plugins.gaussian_mixture.plugin import GaussianMixture

__all__ = ["GaussianMixture", "Mixture"]
