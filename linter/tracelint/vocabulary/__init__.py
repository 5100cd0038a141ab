"""Every profiler spelling: categories, API and kernel names, argument keys.

Name patterns are regular expressions for `re.search`, kept as text so that only those in use
are compiled.
"""
