# Usage, at the start of an outside tool's command: source tool_job.sh LOG
#
# Sends the job's output to LOG, and shows the end of it if the job fails. $scratch is an empty folder under TMPDIR.
# Bismark, Bowtie 2 and Trim Galore paste paths into shell commands unquoted, so they are given no other paths than
# those in $scratch and the plain, relative ones in work/.

job_log=$1
exec 3>&2 >"$job_log" 2>&1
scratch=$(mktemp -d -t cytosift-XXXXXXXX)
trap 'status=$?; rm -rf "$scratch"; [ $status = 0 ] || tail -n 8 "$job_log" >&3' EXIT

fail() {
    echo "Error: $*"
    exit 1
}

# The tools refuse a file without reads, which the sieve or trimming may leave.
has_reads() {
    [ -e "$1" ] && [ -n "$(gzip -dc "$1" | head -c 1)" ]
}

# By content, as cytosift reads it.
unpack() {
    case $(head -c 2 <"$1" | od -An -tx1) in
        " 42 5a") bzip2 -dc <"$1" ;;
        " fd 37") xz -dc <"$1" ;;
        *) gzip -dcf <"$1" ;;
    esac
}

[[ $scratch =~ ^[A-Za-z0-9_./+=@:,-]+$ ]] ||
    fail "The scratch folder $scratch has characters that the tools cannot take. Set TMPDIR to a path without spaces or punctuation."
