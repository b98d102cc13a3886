#!/bin/bash
# Runs a DAG of three stages, each of which reads what the one before it wrote.
set -euo pipefail
cp "$(dirname "$0")"/pipeline/* .

condor_submit_dag pipeline.dag
condor_wait pipeline.dag.dagman.log
cat answer.txt
