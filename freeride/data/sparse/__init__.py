"""Builds `Sparse` chunks from scipy matrices, libsvm files and dense matrices."""
