"""The submit commands, such as `request_memory`, and the job attributes that they set. A new one goes here.

One that only copies its value to an attribute is a line in `table`. Any other also needs a rule: a function
in the module for its subject (`files`, `resources`, `policy` and so on), which `rules` lists.
"""
