"""Support counting by bitmap intersection, shared by the itemset miners and by rule generation."""
