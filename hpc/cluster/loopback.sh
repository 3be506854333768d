# Sourced by the checks. It starts the calling script again with a network that has only loopback,
# since launchers and ADIOS2 listen on every interface, and with mounts of its own. It needs root.
if [ -z "${TURBHPC_ON_LOOPBACK:-}" ]; then
    TURBHPC_ON_LOOPBACK=1 exec unshare --net --mount "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # With one address alone, SLURM resolves none.

checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
cd "$scratch"
echo "Working in $scratch"
export MPIR_CVAR_ENABLE_HEAVY_YIELD=1  # More ranks than cores: those that wait must sleep.

passed() { echo "ok: $*"; }
failed() { echo "FAILED: $*" >&2; exit 1; }
status_of() { sed -n 's/^ "status": "\(.*\)",$/\1/p' "$1/summary.json"; }
