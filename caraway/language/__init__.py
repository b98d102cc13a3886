"""HTCondor's languages, as parsers and printers that know nothing of Django or of a pool.

`classads` evaluates expressions, and `values` converts constants without loading the ClassAd library.
`submit`, `dag` and `config` each read one kind of file. `user_log` writes the job event log.
"""
