"""Starts servers and clients for the suites in compat-tests/ and for the benchmark."""
