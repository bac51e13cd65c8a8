"""Recognizes and parses the values that text cells hold."""
