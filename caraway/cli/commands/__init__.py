"""One module for each command or family of commands. A new command goes here, and in `registry.COMMANDS`.

A command is a function that takes its arguments and returns an exit code. Its USAGE and FLAGS give -help.
Commands that need the pool's database are Django management commands, in `console.management`.
"""
