"""Turns a snapshot of the pool into a plan. Nothing here reads a database or a clock.

Start at `cycle.negotiate`. `snapshot` is its input, and `plan` its output.
"""
