#!/bin/sh
# For root: run an agentdash command as the service's user, with the service's environment.
set -eu
cd /srv/agentdash
exec runuser -u agentdash -- sh -ac '. ./agentdash.env && exec venv/bin/agentdash "$@"' sh "$@"
