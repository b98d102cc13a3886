#!/bin/sh
# Writes 500 files of numbers into the current folder. Every 50th has a decimal comma in it.
for n in $(seq -w 500); do
    case $n in
    *[05]0) printf '%s\n1,5\n' "$n" ;;
    *) printf '%s\n1.5\n' "$n" ;;
    esac >"sample-$n.txt"
done
