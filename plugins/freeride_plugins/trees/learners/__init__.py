"""The plugins that learn a decision tree."""
