#!/usr/bin/env bash
# Get a Kerberos ticket from a keytab, then run a command with it. The ticket goes into a cache of
# the workspace, so the job needs no login session and does not replace the user's own tickets.
#
# usage: run_with_ticket.sh PRINCIPAL KEYTAB CACHE_FILE COMMAND [ARGUMENT...]
set -euo pipefail

principal=$1 keytab=$2 cache_file=$3
shift 3
export KRB5CCNAME=FILE:$cache_file
(umask 077 && mkdir -p -- "${cache_file%/*}")
if ! error_message=$(kinit -k -t "$keytab" -- "$principal" 2>&1 </dev/null); then
  echo "Error: no ticket for kerberos_principal=$principal from kerberos_keytab=$keytab:" \
    "$error_message" >&2
  exit 1
fi
exec "$@"
