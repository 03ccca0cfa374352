"""Writing results, without ever losing what was there or what was found."""
