#!/bin/bash
# Writes the certificates of tests/certificates.rs. They are of kinds that rcgen cannot make, and guard nothing.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

key() { openssl genpkey -algorithm EC -pkeyopt "ec_paramgen_curve:$1" -out "$2"; }

authority() { # NAME CURVE
  key "$2" "$work/$1.key"
  openssl req -x509 -new -key "$work/$1.key" -subj "/CN=$1" -days 36500 -out "$1.crt"
}

leaf() { # NAME KEY AUTHORITY DIGEST [EXTENSIONS]
  local extensions=()
  if [ $# = 5 ]; then
    printf '%b\n' "$5" > "$work/extensions"
    extensions=(-extfile "$work/extensions")
  fi
  openssl req -new -key "$2.key" -subj "/CN=127.0.0.1" |
    openssl x509 -req -CA "$3.crt" -CAkey "$work/$3.key" "-$4" -days 36500 "${extensions[@]}" -out "$1.crt"
}

name=subjectAltName=IP:127.0.0.1
key P-256 p256.key
key P-521 p521.key
authority ca-p256 P-256
authority ca-p521 P-521
leaf p521-key p521 ca-p256 sha256 "$name"
leaf p521-authority p256 ca-p521 sha512 "$name"
leaf sha512 p256 ca-p256 sha512 "$name"
leaf marked-ca p256 ca-p256 sha256 "$name\nbasicConstraints=CA:TRUE"
# OpenSSL before 3.2 writes version 1 when there is no extension.
leaf version-1 p256 ca-p256 sha256
