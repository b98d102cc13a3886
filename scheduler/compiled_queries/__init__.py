"""The queries that a benchmark shows to run too often for the ORM to build them each time.

Each is written as a function that returns a queryset, and a call gives its rows as a list: see
`scheduler.db.compiler`. Each module names the benchmark that needs its queries. Everywhere else, use the ORM.
"""
