#!/bin/bash
# Sums 500 files, finds the jobs that failed, fixes their inputs and runs those again.
set -euo pipefail
cp "$(dirname "$0")"/sweep/* .
./make-samples.sh

cluster=$(condor_submit -terse sweep.sub | cut -d. -f1)
condor_wait sweep.log

failed=$(condor_history "$cluster" -constraint 'ExitCode != 0' -af Args | xargs)
echo "$(wc -w <<<"$failed") failed, such as $(cat ./*.err | sed -n 1p)"

xargs sed -i 's/,/./' <<<"$failed"
condor_submit samples="$failed" sweep.sub
condor_wait sweep.log

awk '{ total += $0 } END { print NR " sums come to " total }' ./*.sum
