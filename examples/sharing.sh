#!/bin/bash
# As an admin: two groups with quotas, a licence limit and a second machine, and then jobs that show them.
set -euo pipefail
cp "$(dirname "$0")"/sharing/* .

caraway configure -file sharing.conf

# The agent would run on the other machine. Here it runs on this one, until the script ends.
CARAWAY_AGENT_TOKEN=$(caraway add-machine second | awk 'END { print $NF }') \
    caraway agent --url "$CARAWAY_URL" --home second --allow-root &
trap 'kill $!; wait' EXIT
until condor_status second -af Name | grep -q .; do sleep 0.2; done

cluster=$(condor_submit -terse jobs.sub | cut -d. -f1)
until [ "$(condor_q "$cluster" -run -af ProcId | wc -l)" -ge 7 ]; do sleep 0.2; done

condor_q "$cluster" -run -af AcctGroup | uniq -c | awk '{ print $2 " runs " $1 }'
condor_q "$cluster.19" -better-analyze
condor_rm "$cluster"
