"""What protects the server from a user's ClassAd expression, which the library evaluates in our process.

`limits` parses an expression far enough to list its references. `costs` and `function_bounds` refuse one that
could take too much time or memory. `containment` isolates one that crashes the library all the same.
"""
