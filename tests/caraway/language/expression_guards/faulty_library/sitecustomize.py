"""On PYTHONPATH, gives the ClassAd library faults that the checks on expressions know nothing of.

An evaluation whose value is "abort" aborts the process, and one whose value is "spin" never ends. One whose
value is "kill" is where the process happens to be when it gets SIGKILL, if $KILLED_WHILE_EVALUATING is set.
"""

import os
import resource
import signal
import sys

if "KILLED_WHILE_EVALUATING" in os.environ or {"-c", "up", "worker"} & set(sys.orig_argv):
    import classad2

    _evaluate = classad2.ExprTree.eval

    def _faulty(*arguments):
        value = _evaluate(*arguments)
        if value == "abort":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.abort()
        while value == "spin":
            pass
        if value == "kill" and "KILLED_WHILE_EVALUATING" in os.environ:
            os.kill(os.getpid(), signal.SIGKILL)
        return value

    classad2.ExprTree.eval = _faulty
