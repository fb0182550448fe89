"""The programs, in sets, and their seeded inputs. Each takes about three seconds."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Maker = Callable[[Path, int, int], None]
PYTHON = "/usr/bin/python3"


def table(path: Path, size: int, seed: int) -> None:
    """Lines of eight words, some far commoner than others."""
    words = np.random.default_rng(0).integers(97, 123, (1 << 16, 8), dtype=np.uint8)
    words[:, 7] = ord(" ")
    ranks = (65535 ** np.random.default_rng(seed).random(size // 64 * 8)).astype(np.int32)
    lines = words.view(np.uint64)[ranks].view(np.uint8).reshape(-1, 64)
    lines[:, 63] = ord("\n")
    lines.tofile(path)


def numbers(path: Path, size: int, seed: int) -> None:
    np.random.default_rng(seed).random(size // 8000 * 1000).tofile(path)


def database(path: Path, size: int, seed: int) -> None:
    rows = """CREATE TABLE t (id INTEGER PRIMARY KEY, key, text);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO t SELECT i, (i + {seed}) * 2654435761 % {count}, printf('%0100d', i) FROM n"""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(rows.format(count=size // 115, seed=seed))


def pieces(letters: bytes) -> Maker:
    """FASTA of pieces of one sequence, with errors. That sequence goes in `reference.fa`."""

    def make(path: Path, size: int, seed: int) -> None:
        alphabet, rng = np.frombuffer(letters, np.uint8), np.random.default_rng(seed)
        whole = np.random.default_rng(0).choice(alphabet, 1_000_000)
        path.with_name("reference.fa").write_bytes(b">whole\n" + whole.tobytes() + b"\n")
        starts = rng.integers(0, len(whole) - 150, size // 160)
        reads = np.lib.stride_tricks.sliding_window_view(whole, 150)[starts]
        reads[np.arange(len(reads)), rng.integers(0, 150, len(reads))] = letters[0]
        named = (b">%d\n%s\n" % (index, read.tobytes()) for index, read in enumerate(reads))
        path.write_bytes(b"".join(named))

    return make


def alignments(path: Path, size: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    reads = rng.choice(np.frombuffer(b"ACGT", np.uint8), (size // 140, 100))
    line = b"r%d\t0\tc\t%d\t60\t100M\t*\t0\t0\t%s\t*\n"
    places = enumerate(rng.integers(1, 10**8, len(reads)).tolist())
    body = b"".join(line % (index, at, reads[index].tobytes()) for index, at in places)
    path.write_bytes(b"@SQ\tSN:c\tLN:200000000\n" + body)


DNA, PROTEIN = pieces(b"ACGT"), pieces(b"ACDEFGHIKLMNPQRSTVWY")


@dataclass(frozen=True)
class Program:
    """Its command reads `in` and writes what begins with `out`."""

    name: str
    make: Maker
    megabytes: float
    command: str
    cores: int = 1


ROWS = """import numpy as n
for _ in range(4):
    a = n.memmap("in", float, "r").reshape(-1, 100)
    print(sum(n.sort(a[i : i + 2000]).sum() for i in range(0, len(a), 2000)))"""
SPECTRA = """import numpy as n, sys
with open("in") as f:
    while len(a := n.fromfile(f, float, 50000)):
        for _ in range(12): s = n.abs(n.fft.fft(a))
        sys.stdout.buffer.write(s)"""
LOOKUPS = """SELECT sum(length(c.text)) FROM t a JOIN t b ON b.id = a.key
JOIN t c ON c.id = b.key"""

SETS = {
    "tuning": [
        Program("gzip", table, 70, "gzip -6 <in >out"),
        Program("sort", table, 150, "LC_ALL=C sort -S 16M -T . in -o out && sync out"),
        Program("sqlite-join", database, 60, f"sqlite3 -readonly in '{LOOKUPS}' >out"),
        Program("numpy-mapped", numbers, 100, f"{PYTHON} -c '{ROWS}' >out"),
        Program("minimap2", DNA, 40, "minimap2 -t2 -K2M -ax sr reference.fa in >out", cores=2),
    ],
    "held-out": [
        Program("zstd", table, 115, "zstd -6 <in >out"),
        Program("bwa", DNA, 9, "bwa index -p out reference.fa && bwa mem -K1000000 out in >out"),
        Program("gawk", table, 200, "gawk '{ n[$1]++; print $2, n[$1], $5 }' in >out"),
        Program(
            "grep",
            table,
            120,
            "for a in a b c d e f g h i j k l m n; do grep -c $a.q.z in; done >out",
        ),
        Program("samtools", alignments, 130, "samtools sort -m 20M -l 1 -o out.bam in"),
        Program("bzip2", table, 32, "bzip2 <in >out"),
        Program(
            "lz4",
            table,
            170,
            "for _ in 1 2 3; do lz4 <in >out && lz4 -d <out >out2 && sync out2; done",
        ),
        Program(
            "sqlite-index",
            database,
            130,
            "cp in out && sqlite3 out 'CREATE INDEX a ON t (key, text); VACUUM'",
        ),
        Program("pigz", table, 160, "pigz -p2 <in >out", cores=2),
        Program("numpy-fft", numbers, 55, f"{PYTHON} -c '{SPECTRA}' >out"),
    ],
    "fresh": [
        Program("xz", table, 15, "xz -1 <in >out"),
        Program("phmmer", PROTEIN, 50, "head -n 8 in | phmmer --cpu 0 - in >out"),
        Program(
            "seqtk",
            DNA,
            100,
            "for s in 1 2 3 4; do seqtk sample -2 -s$s in 200000 | seqtk seq -r; done >out",
        ),
        Program("perl", table, 140, "perl -lane 'print join q( ), sort @F' in >out"),
        Program("pipeline", table, 300, "cut -d' ' -f2,3 in | sed s/a/A/g | brotli -q 2 >out"),
        Program(
            "tar",
            table,
            150,
            "for _ in 1 2 3; do tar cf out in && sync out && sha512sum in out; done >out2",
        ),
    ],
}
