"""A SAM filter that tags each read of a directional library with its converted strand, as bwa-meth does."""

import sys

_REVERSE, _SECOND = 16, 128
_TAGS = {
    b"%d" % flag: b"\tYD:Z:f\n" if bool(flag & _REVERSE) == bool(flag & _SECOND) else b"\tYD:Z:r\n"
    for flag in range(4096)
}

if __name__ == "__main__":
    while lines := sys.stdin.buffer.readlines(1 << 18):
        tagged = [line if line.startswith(b"@") else line[:-1] + _TAGS[line.split(b"\t", 2)[1]] for line in lines]
        sys.stdout.buffer.write(b"".join(tagged))
