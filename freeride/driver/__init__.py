"""Loads a plugin, opens its input and runs the passes that its `iterate` hook yields."""
