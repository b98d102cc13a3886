#!/bin/bash
# One job's life, in curl calls. jq picks values out of the answers.
set -euo pipefail

api() {
    local path=$1
    shift
    # The header comes through a pipe, since other accounts can read a command line.
    curl --silent --show-error --fail-with-body \
        --header @<(echo "Authorization: Bearer $CARAWAY_TOKEN") "$CARAWAY_URL/api/v1$path" "$@"
}

# Upload an input file
upload=$(api /uploads --request POST | jq .id)
api "/uploads/$upload/files/herbs.txt" --request PUT --data-binary $'fennel\ncaraway\ndill\n' | jq -c .

# Submit a job that sorts it, on hold
submission=$(api /submissions --header "Idempotency-Key: herbs-$upload" --json '{
    "name": "sort herbs",
    "upload": '"$upload"',
    "description": "executable = /usr/bin/sort\narguments = herbs.txt\ntransfer_input_files = herbs.txt\nhold = true\nqueue"
}')
id=$(jq .id <<<"$submission")
job=$(jq .cluster <<<"$submission").0

# Set an attribute, find the job by it, and release all that match
api "/jobs/$job/edit" --json '{"attributes": {"Project": "\"garden\""}}' | jq .attributes.Project
api /jobs/query --json '{"constraint": "Project == \"garden\"", "columns": ["HoldReason"]}' | jq -c .rows
api /jobs/actions/release --json '{"constraint": "Project == \"garden\"", "reason": "ready"}' | jq -c .

# Wait for the end, and read the first line of the output
api "/submissions/$id/wait" | jq -c .totals
api "/jobs/$job/output/stdout" --range 0-7

# Its events, as a stream that lasts for a second
api "/events/stream?submission=$id&seconds=1" | sed -n 's/^data: //p' | jq -r .kind
