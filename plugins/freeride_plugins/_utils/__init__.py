"""Code that several plugin families share."""
