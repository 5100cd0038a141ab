"""The built-in rules, one to a file. The engine finds them as it finds a plug-in's."""
