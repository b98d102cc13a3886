"""The submit commands, such as `request_memory`, and the job attributes that they set. A new one goes here.

One that only copies its value to an attribute is a line in `table`. Any other is named there too, and has
a rule: a function in the module for its subject (`files`, `resources`, `policy` and so on).
`rules` lists them all.
"""
