#!/bin/sh
set -e
case $1 in
split) seq 2 10000 | split --numeric-suffixes --suffix-length=1 --lines=2500 - part ;;
sieve) factor <"part$2" | awk 'NF == 2 { print $2 }' >"primes$2" ;;
count) echo "There are $(cat primes? | wc -l) primes below 10000." >answer.txt ;;
esac
