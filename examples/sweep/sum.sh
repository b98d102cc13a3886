#!/bin/sh
# Prints the sum of a file's lines, or fails at the first that is not a number.
exec awk '
    !/^[0-9.]+$/ { print FILENAME ": line " FNR " is not a number: " $0 >"/dev/stderr"; bad = 1; exit 1 }
    { sum += $0 }
    END { if (!bad) print sum }' "$1"
