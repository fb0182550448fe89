"""Writes the input files of the applications into the current folder: generate.py KIND COUNT.

The files are seeded, and a smaller count gives the head of a larger one. It needs NumPy.
"""

import functools
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

Array = Any
Dice = Any

BASES = np.frombuffer(b"ACGT", np.uint8)
RESIDUES = np.frombuffer(b"AAACDDEEEFFGGGHIIKKLLLLMNNPPQQRRSSSTTVVVWY", np.uint8)
CHROMOSOMES, CHROMOSOME = 4, 2_500_000
READ = 150


def blocks(count: int, size: int) -> Iterator[tuple[Dice, Array, int]]:
    """For each block of records: its own dice, the records' numbers, and how many are wanted."""
    for first in range(0, count, size):
        yield np.random.default_rng(first), np.arange(first, first + size), min(size, count - first)


def digits(numbers: Array) -> Array:
    """Each number as a row of characters, with NUL in place of leading zeros."""
    powers = 10 ** np.arange(len(str(numbers.max())) - 1, -1, -1, dtype=np.uint32)
    shifted = numbers.astype(np.uint32)[:, None] // powers
    return (shifted % 10 + 48).astype(np.uint8) * ((shifted > 0) | (powers == 1))


def lines(count: int, *columns: Array) -> bytes:
    """The first `count` rows of columns that are constant bytes, numbers or rows of characters."""

    def characters(column: Array) -> Array:
        if isinstance(column, bytes):
            return np.broadcast_to(np.frombuffer(column, np.uint8), (count, len(column)))
        return digits(column[:count]) if column.ndim == 1 else column[:count]

    return bytes(np.hstack([characters(c) for c in columns]).tobytes().translate(None, b"\0"))


@contextmanager
def piped(command: str, name: str) -> Iterator[IO[bytes]]:
    """A stream that goes through a command into a file."""
    with (
        Path(name).open("wb") as file,
        subprocess.Popen(command.split(), stdin=subprocess.PIPE, stdout=file) as child,
    ):
        assert child.stdin
        yield child.stdin
    if child.returncode:
        sys.exit(f"{command} failed")


def mutated(dice: Dice, codes: Array, rate: float, alphabet: int = 4) -> Array:
    """A copy in which about that share of the letters is drawn anew."""
    copy = codes.copy()
    hits = dice.integers(copy.size, size=dice.binomial(copy.size, rate))
    copy.reshape(-1)[hits] = dice.integers(alphabet, size=len(hits))
    return copy


@functools.cache
def chromosomes() -> Array:
    """A genome as codes 0 to 3. A quarter of it is diverged copies of short and long repeats."""
    dice = np.random.default_rng(1)
    codes = dice.choice(4, CHROMOSOMES * CHROMOSOME, p=[0.29, 0.21, 0.21, 0.29]).astype(np.uint8)
    for length, copies in [(300, 1000)] * 4 + [(3000, 60)] * 5 + [(20_000, 3)] * 8:
        family = dice.integers(4, size=length, dtype=np.uint8)
        for start in dice.integers(len(codes) - length, size=copies):
            codes[start : start + length] = mutated(dice, family, dice.uniform(0.01, 0.15))
    return codes


def genome(_: int) -> None:
    with Path("genome.fa").open("wb") as file:
        for number, codes in enumerate(chromosomes().reshape(CHROMOSOMES, -1, 50), 1):
            file.write(b">chr%d\n" % number)
            file.write(lines(len(codes), BASES[codes], b"\n"))


def short_reads(dice: Dice, starts: Array) -> Array:
    return mutated(
        dice, np.lib.stride_tricks.sliding_window_view(chromosomes(), READ)[starts], 0.01
    )


def qualities(dice: Dice, count: int) -> Array:
    """Binned scores, which fall towards the end of a read."""
    luck = dice.integers(256, size=(count, READ), dtype=np.uint8)
    doubt = np.linspace(12, 48, READ).astype(np.uint8)
    drops = sum((luck < doubt // part).view(np.uint8) for part in (1, 3, 12))
    return np.frombuffer(b"F:,#", np.uint8)[drops]


def pairs(count: int) -> None:
    """Read pairs from fragments of about 400 bases."""
    with piped("gzip -1", "reads_1.fq.gz") as first, piped("gzip -1", "reads_2.fq.gz") as second:
        for dice, numbers, wanted in blocks(count, 2000):
            starts = dice.integers(len(chromosomes()) - 1000, size=len(numbers))
            gaps = dice.normal(250, 50, len(numbers)).clip(0, 800).astype(int)
            mates = short_reads(dice, starts), 3 - short_reads(dice, starts + gaps)[:, ::-1]
            for file, end, codes in zip((first, second), (b"/1\n", b"/2\n"), mates, strict=True):
                body = BASES[codes], b"\n+\n", qualities(dice, len(numbers)), b"\n"
                file.write(lines(wanted, b"@run7.", numbers, end, *body))


def long_reads(count: int) -> None:
    """Reads of some 8,000 bases, with substitutions, insertions and deletions."""
    dice = np.random.default_rng(2)
    with piped("gzip -1", "reads.fq.gz") as file:
        for number in range(count):
            length = min(int(dice.lognormal(8.8, 0.6)), 80_000)
            start = dice.integers(len(chromosomes()) - length)
            copies = mutated(dice, np.ones(length, int), 0.06, 3)
            codes = mutated(dice, chromosomes()[start : start + length].repeat(copies), 0.04)
            bases = BASES[codes if number % 2 else 3 - codes[::-1]].tobytes()
            scores = dice.integers(40, 58, size=len(codes), dtype=np.uint8).tobytes()
            file.write(b"@read%d\n%b\n+\n%b\n" % (number, bases, scores))


def alignments(count: int) -> None:
    """Mapped reads, in the order of the sequencer."""
    with piped("samtools view -1 --no-PG -", "mapped.bam") as file:
        for number in range(CHROMOSOMES):
            file.write(b"@SQ\tSN:chr%d\tLN:%d\n" % (number + 1, CHROMOSOME))
        for dice, numbers, wanted in blocks(count, 2000):
            which, flags = dice.integers([[CHROMOSOMES], [2]], size=(2, len(numbers)))
            starts = dice.integers(CHROMOSOME - READ, size=len(numbers))
            bases = BASES[short_reads(dice, which * CHROMOSOME + starts)]
            place = b"\t", 16 * flags, b"\tchr", which + 1, b"\t", starts + 1
            body = b"\t60\t150M\t*\t0\t0\t", bases, b"\t", qualities(dice, len(numbers)), b"\n"
            file.write(lines(wanted, b"run7.", numbers, *place, *body))


def variants(count: int) -> None:
    """Phased genotypes of 1,000 people, most of them for rare alleles."""
    people = 1000
    with piped("bgzip -l 2", "cohort.vcf.gz") as file:
        file.write(
            b"##fileformat=VCFv4.2\n##contig=<ID=chr1>\n"
            b'##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
            b"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"
            + b"".join(b"\tP%d" % person for person in range(people))
            + b"\n"
        )
        for dice, numbers, wanted in blocks(count, 500):
            size = len(numbers)
            frequency = (1 + 254 * dice.beta(0.25, 1.5, (size, 1))).astype(np.uint8)
            calls = np.tile(np.frombuffer(b"\t0|0", np.uint8), (size, people))
            calls[:, 1::2] += (
                dice.integers(256, size=(size, 2 * people), dtype=np.uint8) < frequency
            )
            base = dice.integers(4, size=(size, 1))
            site = 100 * numbers + dice.integers(1, 100, size), b"\t.\t", BASES[base], b"\t"
            rest = BASES[base ^ 2], b"\t100\tPASS\t.\tGT", calls, b"\n"
            file.write(lines(wanted, b"chr1\t", *site, *rest))


def proteins(count: int) -> None:
    """A family in which each protein descends from an earlier one."""
    dice = np.random.default_rng(3)
    family = [dice.integers(len(RESIDUES), size=400)]
    with Path("family.fa").open("wb") as file:
        for number in range(count):
            parent = family[dice.integers(len(family))]
            child = mutated(dice, parent, 0.06, len(RESIDUES))
            family.append(child.repeat(mutated(dice, np.ones(len(child), int), 0.006, 3)))
            file.write(b">protein%d\n%b\n" % (number, RESIDUES[family[-1]].tobytes()))


def intervals(count: int) -> None:
    with Path("peaks.bed").open("wb") as file:
        for dice, numbers, wanted in blocks(count, 20_000):
            highs = [[23], [200_000_000], [2000], [1000]]
            which, start, length, score = dice.integers(1, highs, size=(4, len(numbers)))
            place = b"chr", which, b"\t", start, b"\t", start + length
            file.write(lines(wanted, *place, b"\tpeak", numbers, b"\t", score, b"\n"))


@functools.cache
def vocabulary() -> Array:
    dice = np.random.default_rng(4)
    letters = dice.choice(np.frombuffer(b"eeettaaooiinnsshrdlcumwfgypbvk", np.uint8), (50_000, 10))
    return letters * (np.arange(10) < dice.integers(3, 11, (50_000, 1)))


def skewed(dice: Dice, kinds: int, size: int) -> Array:
    """Numbers below `kinds`, by Zipf's law."""
    return (kinds ** dice.random(size)).astype(int) - 1


def words(dice: Dice, size: int, kinds: int = 50_000) -> Array:
    return vocabulary()[skewed(dice, kinds, size)]


def statuses(dice: Dice, size: int) -> Array:
    return dice.choice([200, 304, 404, 500], size, p=[0.85, 0.08, 0.05, 0.02])


def log(count: int) -> None:
    """A web server's log."""
    with Path("access.log").open("wb") as file:
        for dice, numbers, wanted in blocks(count, 5000):
            size = len(numbers)
            stamp = 1_700_000_000 + numbers // 20, b" client", skewed(dice, 100_000, size)
            path = b' "GET /', words(dice, size, 30), b"/", words(dice, size), b"?q="
            reply = b' HTTP/1.1" ', statuses(dice, size), b" ", skewed(dice, 10**6, size), b"\n"
            file.write(lines(wanted, *stamp, *path, words(dice, size), *reply))


def visits(count: int) -> None:
    """One JSON array of nested objects."""
    with Path("visits.json").open("wb") as file:
        for dice, numbers, wanted in blocks(count, 5000):
            size = len(numbers)
            opening = np.where(numbers == 0, ord("["), ord(",")).astype(np.uint8)[:, None]
            user = b',"user":{"id":', dice.integers(200_000, size=size), b',"name":"'
            path = b'"},"path":"/', words(dice, size, 30), b"/", words(dice, size)
            reply = b'","status":', statuses(dice, size), b',"bytes":', skewed(dice, 10**6, size)
            tags = b',"tags":["', words(dice, size, 200), b'","', words(dice, size, 200), b'"]}'
            record = b'{"id":', numbers, *user, words(dice, size), *path, *reply, *tags
            file.write(lines(wanted, opening, *record))
        file.write(b"]\n")


def customers(count: int) -> None:
    """A table of 20 measurements, and a class that depends on some of them."""
    with Path("customers.csv").open("wb") as file:
        file.write(b"".join(b"x%d," % column for column in range(20)) + b"outcome\n")
        for dice, numbers, wanted in blocks(count, 5000):
            x = dice.normal(size=(21, len(numbers)))
            stays = x[0] * x[1] + np.sin(2 * x[2]) + x[3:8].sum(0) / 3 + x[20] / 2 > 0
            cells = [c for row in x[:20] for c in ((5000 + 700 * row).astype(int), b",")]
            file.write(lines(wanted, *cells, b"class", stays.astype(int), b"\n"))


def sources(count: int) -> None:
    """A tree of source files in four languages, of very different lengths."""
    languages = [("c", b"// "), ("py", b"# "), ("java", b"// "), ("js", b"// ")]
    for dice, (number,), _ in blocks(count, 1):
        suffix, comment = languages[dice.integers(len(languages))]
        size = 5 + int(dice.lognormal(5, 0.9))
        starts = np.array([b"    ", b"        ", b"    " + comment, b"    return "], "S11")
        start = starts[dice.integers(4, size=size)].view(np.uint8).reshape(size, -1)
        call = words(dice, size), b"(", words(dice, size), b", ", skewed(dice, 1000, size), b");\n"
        path = Path(f"project/module{number // 50}/unit{number}.{suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lines(size, start, words(dice, size), b".", *call))


KINDS: list[Callable[[int], None]] = [
    genome, pairs, long_reads, alignments, variants, proteins, intervals, log, visits, customers,
    sources,
]  # fmt: skip

if __name__ == "__main__":
    {kind.__name__: kind for kind in KINDS}[sys.argv[1]](int(sys.argv[2]))
