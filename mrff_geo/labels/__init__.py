"""Labels as people have them, made into one table."""
