#!/bin/sh
# In rootless mode runc carries on when it cannot write to cgroups, which are read-only here.
exec runc --rootless=true "$@"
