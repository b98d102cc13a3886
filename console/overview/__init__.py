"""The pool as a whole: the Overview page, what needs attention, and the search box."""
