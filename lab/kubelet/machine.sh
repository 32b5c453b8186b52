#!/bin/bash
# Usage: machine.sh DIR HOSTNAME
# Process 1 of a node's own mount, PID, IPC and UTS namespaces. It runs containerd, and keeps containerd and the
# kubelet from changing the host: what they write goes to memory, and what they want of the kernel is pretended.
set -euo pipefail
dir=$1
[ $$ = 1 ] || { echo "machine.sh must be process 1 of namespaces of its own" >&2; exit 2; }

hostname "$2"
for path in /run /var/log /var/lib; do
  mount -t tmpfs tmpfs "$path"
done

mkdir /run/sysctl
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  key=${setting%=*}
  echo "${setting#*=}" > "/run/sysctl/${key##*/}"
  mount --bind "/run/sysctl/${key##*/}" "/proc/sys/$key"
done

for path in $(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET); do
  mount -o remount,bind,ro "$path"
done

containerd --config "$dir/containerd.toml" &
until [ -S /run/containerd/containerd.sock ]; do
  kill -0 $!
  sleep 0.1
done
ctr --namespace k8s.io images import --snapshotter native "$dir/image.tar"
echo "machine is ready"
wait
