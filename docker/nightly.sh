#!/bin/sh
# Retrain every day at RETRAIN_AT (UTC), and at once if the home has no release.
set -eu

at=$(date -u -d "1970-01-01 ${RETRAIN_AT:-02:30}" +%s)

# Nothing can be served without a release, so the first retrain is tried again: after 1, 2, 4 ... 32 minutes.
pause=60
until [ -f "$FAIRCDA_HOME/releases/live.json" ] || faircda retrain; do
    echo "The first retrain failed. Trying again in $pause s." >&2
    sleep $pause
    [ $pause -ge 1920 ] || pause=$((pause * 2))
done

# A failed night is logged and alerted on, and the live release stays. The next night tries again.
while :; do
    sleep $((86400 - ($(date +%s) - at) % 86400))
    faircda retrain || true
done
