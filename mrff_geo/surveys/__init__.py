"""Many scenes, one count."""
