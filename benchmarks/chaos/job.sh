#!/bin/sh
# job.sh RECORD JOB SECONDS FAILURES
# Notes each of its runs in RECORD, which the pool knows nothing of. The first run lasts SECONDS,
# or until the faults are over, which the lock on RECORD's folder tells.
# It fails FAILURES times and then succeeds. With FAILURES as -, its exit code counts its runs.
record=$1 job=$2 seconds=$3 failures=$4
began=$(date +%s.%N)
run=$$@$began

# Every process of the run inherits the lock, so it is free only when all of them are gone.
exec 9>>"$record"
flock -n 9 || echo "overlap $job $run $began 0" >&9
echo "start $job $run $began 0" >&9
starts=$(grep -c ^start "$record")

if [ "$seconds" != 0 ]; then
    [ "$starts" = 1 ] || seconds=1
    setsid flock --shared --wait "$seconds" "${record%/*}" true &
    wait
fi

# It waits out a full disk, so any output that is not whole is the pool's doing.
until env echo "$run"; do sleep 0.5; done
if [ -e "$_CONDOR_SCRATCH_DIR/input" ]; then
    until echo "$run" | cat - input >"${record##*/}.result"; do sleep 0.5; done
fi

if [ "$failures" = - ]; then
    code=$((10 + starts % 200))
else
    code=$(($(grep -c ^end "$record") < failures))
fi
echo "end $job $run $(date +%s.%N) $code" >&9
exit "$code"
