"""Traces, tables and findings, and the readers that turn each dialect into them."""
