"""What `kmeans` and `knn` share: distance kernels, input validation and column scaling."""
