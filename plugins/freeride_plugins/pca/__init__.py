"""Principal component analysis, from the covariance matrix of one scan."""

from freeride_plugins.pca.plugin import PCA, PrincipalComponents

__all__ = ["PCA", "PrincipalComponents"]
