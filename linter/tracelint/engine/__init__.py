"""Config, rules, and running the one under the other."""
