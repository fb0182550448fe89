"""The real applications of the yardstick, and the size at which each is judged."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from suite import Point
from workshop import digest

DECKS = Path(__file__).resolve().parent / "applications"

# What comes from conda-forge. The rest is Debian's, and is listed in scripts/install-deps.
CONDA_PACKAGES = ["lammps=2025.07.22=cpu*openmpi*", "openmpi=5", "xtb=6.7.1"]


@dataclass(frozen=True)
class Application:
    """A command as a user would give it to `ecost estimate`."""

    name: str
    package: str
    runtime: str
    command: str
    at: Point  # the target; with `data`, the number of records
    power: float = 1  # of the first parameter, by which the work grows
    files: tuple[str, ...] = ()  # in applications/
    template: str | None = None  # in applications/, with parameters to fill
    data: str | None = None  # the kind of input that grows, in generate.py
    inputs: dict[str, str] = field(default_factory=dict)  # its files, by their placeholders
    genome: bool = False  # whether it reads genome.fa
    setup: str | None = None  # a shell command that makes the other files that it reads
    conda: bool = False
    held_out: bool = False

    def decks(self) -> list[Path]:
        return [DECKS / name for name in (*self.files, self.template) if name]

    def identity(self) -> str:
        texts = [deck.read_text() for deck in self.decks()]
        return digest(self.command, self.at, texts, self.data, self.setup)

    def words(self) -> list[str]:
        return shlex.split(self.command)

    def size_kind(self) -> str:
        """How ecost is told the size."""
        if self.data:
            return {0: "none", 1: "input"}.get(len(self.inputs), "named inputs")
        return "template " * bool(self.template) + ", ".join(self.at)


APPLICATIONS = [
    Application(
        "lammps", "lammps", "Open MPI 5", "mpirun -n 2 lmp -in melt.in",
        {"n": 50, "steps": 620}, 3, template="melt.in", conda=True,
    ),
    Application(
        "xtb", "xtb", "Fortran", "bash droplet.sh {n}",
        {"n": 290}, 3, files=("droplet.sh",), conda=True,
    ),
    Application(
        "superlu", "python3-scipy", "Python", "/usr/bin/python3 poisson.py {n}",
        {"n": 45}, 6, files=("poisson.py",),
    ),
    Application(
        "gmsh", "gmsh", "C++", "gmsh -3 bracket.geo -o bracket.msh",
        {"n": 75}, 3, template="bracket.geo",
    ),
    Application(
        "glpsol", "glpk-utils", "C", "glpsol --math depots.mod --seed 1 -o depots.txt",
        {"n": 230}, 3, template="depots.mod",
    ),
    Application(
        "bwa", "bwa", "C, threads", "bwa mem -t 2 -o mapped.sam genome.fa {r1} {r2}",
        {"records": 850_000}, data="pairs", inputs={"r1": "reads_1.fq.gz", "r2": "reads_2.fq.gz"},
        genome=True, setup="bwa index genome.fa",
    ),
    Application(
        "minimap2", "minimap2", "C", "minimap2 -t 1 -ax map-ont -o mapped.sam genome.fa reads.fq.gz",
        {"records": 15_000}, data="long_reads", genome=True,
    ),
    Application(
        "samtools", "samtools", "C", "samtools sort -o sorted.bam {input}",
        {"records": 3_000_000}, data="alignments", inputs={"input": "mapped.bam"},
    ),
    Application(
        "mafft", "mafft", "shell, C", "mafft --auto {input}",
        {"records": 5800}, 2, data="proteins", inputs={"input": "family.fa"},
    ),
    Application(
        "sort", "coreutils", "C, threads", "sort -k1,1 -k2,2n -o sorted.bed {input}",
        {"records": 11_000_000}, data="intervals", inputs={"input": "peaks.bed"},
    ),
    Application(
        "xz", "xz-utils", "C", "xz -T1 -c {input}",
        {"records": 950_000}, data="log", inputs={"input": "access.log"},
    ),
    Application(
        "jq", "jq", "C", "jq -f visits.jq {input}",
        {"records": 650_000}, files=("visits.jq",), data="visits", inputs={"input": "visits.json"},
    ),
    Application(
        "forest", "python3-sklearn", "Python", "/usr/bin/python3 forest.py {n} {trees}",
        {"n": 100_000, "trees": 120}, files=("forest.py",),
    ),
    Application(
        "hclust", "r-base-core", "R", "Rscript cluster.R {n}",
        {"n": 15_000}, 2, files=("cluster.R",),
    ),
    Application(
        "weka", "weka", "Java",
        "java -cp /usr/share/java/weka.jar weka.classifiers.trees.RandomForest -x 3 -t {input}",
        {"records": 25_000}, data="customers", inputs={"input": "customers.csv"},
    ),
    Application(
        "cloc", "cloc", "Perl", "cloc --report-file=lines.txt {input}",
        {"records": 36_000}, data="sources", inputs={"input": "project"},
    ),
    Application(
        "gromacs", "gromacs", "Open MPI 4",
        "mpirun.openmpi -n 2 gmx_mpi mdrun -s water.tpr -ntomp 1 -nsteps {steps}",
        {"steps": 9500}, files=("water.mdp", "water.top"), held_out=True,
        setup="cp water.top box.top && gmx solvate -cs spc216 -box 5.58618 -o box.gro -p box.top"
        " && gmx grompp -f water.mdp -c box.gro -p box.top -o water.tpr",
    ),
    Application(
        "bbmap", "bbmap", "Java, threads",
        "bbmap.sh -Xmx4g threads=2 nodisk ref=genome.fa in={r1} in2={r2} out=mapped.sam",
        {"records": 70_000}, data="pairs", inputs={"r1": "reads_1.fq.gz", "r2": "reads_2.fq.gz"},
        genome=True, held_out=True,
    ),
    Application(
        "bcftools", "bcftools", "C", "bcftools +fill-tags {input} -Oz -o tagged.vcf.gz",
        {"records": 120_000}, data="variants", inputs={"input": "cohort.vcf.gz"}, held_out=True,
    ),
    Application(
        "tar-zstd", "tar, zstd", "C", "tar -I 'zstd -19' -cf project.tar.zst {input}",
        {"records": 8000}, data="sources", inputs={"input": "project"}, held_out=True,
    ),
    Application(
        "sqlite", "sqlite3", "C", "sqlite3 shop.db '.read orders.sql'",
        {"n": 6_500_000}, template="orders.sql", held_out=True,
    ),
    Application(
        "networkx", "python3-networkx", "Python", "/usr/bin/python3 brokers.py {n}",
        {"n": 4000}, 2, files=("brokers.py",), held_out=True,
    ),
    Application(
        "glm", "r-base-core", "R", "Rscript bootstrap.R {n} {resamples}",
        {"n": 100_000, "resamples": 45}, files=("bootstrap.R",), held_out=True,
    ),
    Application(
        "povray", "povray", "C++, threads", "povray -D +WT2 +A0.1 +W{n} +H{n} marbles.pov",
        {"n": 900}, 2, files=("marbles.pov",), held_out=True,
    ),
]  # fmt: skip
