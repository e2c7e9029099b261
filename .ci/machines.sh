# Sourced by the scripts beside it, which must run as root.
#
# Makes two machines that last as long as the script: network namespaces, joined by a veth pair whose
# ends are both called `cable`. "${on_a[@]}" and "${on_b[@]}" run a command on one of them, and
# "${hydra[@]}" and "${prte[@]}" tell MPICH's and Open MPI's launchers on the first how to reach both.

a=10.77.0.1 b=10.77.0.2
scratch=$(mktemp -d)
trap 'ip netns delete shmlink-$$-$a; ip netns delete shmlink-$$-$b; rm -rf "$scratch"' EXIT

ip netns add shmlink-$$-$a
ip netns add shmlink-$$-$b
# As on hosts that run containers, the first interface of both has the same private address.
for host in $a $b; do
    ip -n shmlink-$$-$host link add docker0 type veth peer name container
    ip -n shmlink-$$-$host address add 172.17.0.1/16 dev docker0
    for end in docker0 container; do ip -n shmlink-$$-$host link set $end up; done
done
ip link add cable netns shmlink-$$-$a type veth peer name cable netns shmlink-$$-$b
for host in $a $b; do
    ip -n shmlink-$$-$host address add $host/24 dev cable
    ip -n shmlink-$$-$host link set lo up
    ip -n shmlink-$$-$host link set cable up
done
on_a=(ip netns exec shmlink-$$-$a env HOME="$scratch")
on_b=(ip netns exec shmlink-$$-$b env HOME="$scratch")

# Stands in for ssh, and gives each machine a name of its own.
cat >"$scratch/on" <<EOF
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
exec ip netns exec shmlink-$$-\$1 unshare --uts bash -c "hostname host\${1##*.}; \${*:2}"
EOF
chmod +x "$scratch/on"
hydra=(-launcher ssh -launcher-exec "$scratch/on" -localhost $a)
prte=(--allow-run-as-root --oversubscribe --mca plm_rsh_agent "$scratch/on")

# The bytes that have crossed the cable, in both directions.
bytes_crossed() {
    "${on_a[@]}" cat /sys/class/net/cable/statistics/{rx,tx}_bytes | { read -r rx; read -r tx; echo $((rx + tx)); }
}

# UCX passes over an interface until the kernel has seen its carrier.
until [[ $("${on_a[@]}" cat /sys/class/net/cable/operstate)$("${on_b[@]}" cat /sys/class/net/cable/operstate) == upup ]]; do
    ((SECONDS < ${cable_deadline:=$((SECONDS + 10))})) || { echo "the cable has not come up"; exit 1; }
    sleep 0.05
done
