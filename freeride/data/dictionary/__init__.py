"""Dictionary encoding of items, categories and classes, with the same codes on all ranks."""
