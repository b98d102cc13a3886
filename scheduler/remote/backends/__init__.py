"""The systems that can run a grid job.

`grid_resource = KIND ...` is served by the `Backend` named Kind in the module KIND of this package. To add
one, write that module, and give the form of its resource in caraway/language/submit/commands/grid.py.
"""
