"""Builds the chunks of the input kind `sequences`: from event logs, lines and Python lists."""
