MIN_FLOAT: float
FLOAT_LIMIT: float
