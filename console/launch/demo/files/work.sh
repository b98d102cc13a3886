#!/bin/sh
# Usage: work.sh WHAT SECONDS [FAULT]. Reports its progress, and then leaves a result or fails.
echo "Starting: $1"
for step in $(seq 2 2 "$2"); do
    sleep 2
    echo "$(date +%T)  $1: $((100 * step / $2))% done"
done
if [ -n "$3" ]; then
    echo "error: $3" >&2
    exit 1
fi
echo "$1: finished after $2 seconds" >result.txt
