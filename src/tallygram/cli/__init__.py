"""The command line: parse, call the library, print. The library is imported inside each command."""
