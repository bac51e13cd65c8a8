"""Reduction objects, and the strategies that make their updates safe."""
