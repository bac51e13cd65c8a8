"""How miners, predictors and evaluators see their baskets: item labels, weights and keys."""
