"""Clustering."""

from polyad.scipy.cluster import vq

__all__ = ["vq"]
