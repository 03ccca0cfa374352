"""The `mrff-geo` command: parse, call the library, print."""
