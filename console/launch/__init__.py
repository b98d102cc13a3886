"""Starting a pool: `caraway up`, `demo` and `restore`, and the server processes.

Those three commands choose the home and the stack, which Django's settings then read. So they import
whatever needs the models inside their functions, after `django.setup()`.
"""
