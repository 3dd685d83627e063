"""Lay out the public data for the benchmarks and tests, from clones of their authors' repositories.

docs/data.md lists the repositories. R's data files are read by Rscript.
"""

import argparse
import gzip
import io
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

Show = Callable[[str], bytes]  # from a path in a repository to the file's content
Files = Iterator[tuple[str, bytes | pd.DataFrame]]


def git_show(clone: Path, commit: str, path: str) -> bytes:
    return subprocess.run(["git", "-C", clone, "show", f"{commit}:{path}"], check=True, stdout=subprocess.PIPE).stdout


def r_table(content: bytes) -> pd.DataFrame:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        command = ["Rscript", "-e", "write.csv(get(load(commandArgs(TRUE))))", file.name]
        return csv_table(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def csv_table(content: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(content), index_col=0)


def celfie(show: Show) -> Files:
    yield "celfie/pregnancy.txt", show("celfie_demo/sample_data.txt")
    yield "celfie/pregnancy_published_proportions.txt", show("celfie_demo/sample_output/1_tissue_proportions.txt")
    yield "celfie/tim_matrix.txt", show("tim_matrix.txt")
    yield "celfie/tim_input.txt.gz", gzip.compress(show("TIMs/sample_input.txt"))
    yield "celfie/tim_expected.txt", show("TIMs/sample_tims.txt")


def emeth(show: Show) -> Files:
    levels, reference, purity, truth, tumour = (
        r_table(show(f"examples/data/{name}example.RData")) for name in ("Y", "mu", "eta", "mix", "nu0")
    )
    samples = pd.Index([f"s{n:03}" for n in range(1, len(purity) + 1)], name="sample")
    probes = reference.index.rename("probe")
    yield "emeth/samples.tsv", pd.DataFrame(levels.to_numpy(), probes, samples)
    yield "emeth/reference.tsv", reference.set_axis(probes)
    yield "emeth/purity.tsv", pd.DataFrame(purity.to_numpy(), samples, ["purity"])
    yield "emeth/true_proportions.tsv", truth.set_axis(samples)
    yield "emeth/true_tumour_levels.tsv", pd.DataFrame(tumour.to_numpy(), probes, ["level"])


def metdecode(show: Show) -> Files:
    sources = {"donors/donors": "significant/atlas-with-rep", "donors/pooled_atlas": "significant/atlas"}
    sources |= {f"donors/dilution_{name}": f"significant/insilico_{name}" for name in ("Br62", "Colo", "Ov79")}
    sources |= {"plasma/donors": "balanced/atlas-with-rep", "plasma/samples": "balanced/cfdna"}
    for name, source in sources.items():
        yield f"{name}.tsv.gz", gzip.compress(show(f"data/30_250bp/{source}.tsv"))


def mixtures(show: Show) -> Files:
    samples, reference = (csv_table(show(f"Cache/none_{name}.csv")) for name in ("mixture", "reference"))
    yield "mixtures/samples.tsv.gz", samples.rename_axis("probe")
    yield "mixtures/reference.tsv.gz", reference.rename_axis("probe")
    # The authors' results begin with one method's, sample by sample and type by type.
    shape = samples.shape[1], reference.shape[1]
    truth = csv_table(show("Deconvolution_results.csv"))["True value"].to_numpy()[: shape[0] * shape[1]]
    yield "mixtures/truth.tsv.gz", pd.DataFrame(truth.reshape(shape), samples.columns.rename("sample"), list(reference))


def purified(show: Show) -> Files:
    donors, samples = (r_table(show(f"data/{part}_data.rda")).T.rename_axis("probe") for part in ("train", "test"))
    of_donors, of_samples = (
        r_table(show(f"data/{part}_targets.rda")).set_index("gsm")["cell_type"] for part in ("train", "test")
    )
    types = sorted(set(of_donors))
    known = of_samples[of_samples.isin(types)].rename_axis("sample")
    yield "purified/donors.tsv.gz", donors.rename(columns=lambda gsm: f"{of_donors[gsm]}-{gsm}")
    yield "purified/samples.tsv.gz", samples[known.index]
    yield "purified/truth.tsv.gz", pd.DataFrame({name: (known == name).astype(int) for name in types})


def arrays(show: Show) -> Files:
    for name in ("LiuDataSub", "centDHSbloodDMC"):
        yield f"arrays/EpiDISH_{name}.tsv.gz", r_table(show(f"data/{name}.m.rda")).rename_axis("probe")


def labelled_reads(show: Show) -> Files:
    reads = pd.read_csv(io.BytesIO(show("demo/mixture.epiread.gz")), sep="\t", header=None, compression="gzip")
    columns = ["CHROM", "START", "END", "READ", "MATE", "STRAND", "CPG_POSITIONS", "CALLS", "TRUE_TYPE"]
    yield "labelled_reads/reads.tsv.gz", reads.drop(columns=[8, 9]).set_axis(columns, axis=1).set_index("CHROM")
    yield "labelled_reads/markers.tsv.gz", gzip.compress(b"CHROM\tSTART\tEND\tTARGET\n" + show("demo/U250.tsv"))
    shares = pd.read_csv(io.BytesIO(show("demo/U_atlas.txt")), sep="\t")
    shares = shares.drop(columns=shares.columns[3:6]).set_axis([*columns[:3], *shares.columns[6:]], axis=1)
    yield "labelled_reads/u_shares.tsv.gz", shares.set_index("CHROM")


def reads(show: Show) -> Files:
    for name in (f"{run}_{mate}.fastq.gz" for run in ("SRR14580504", "SRR14580505") for mate in (1, 2)):
        yield f"reads/{name}", show(f"test/data/raw/{name}")
    yield "reads/panel.csv", show("test/input/panel.csv")
    yield "reads/unfit_blood_atlas.csv", show("test/data/blood-cell-type-reference.csv")


REPOSITORIES = {
    "celfie": ("b836b35", celfie),
    "EMeth": ("1d65d8c", emeth),
    "MetDecode": ("b328738", metdecode),
    "DNAme-deconvolution-benchmarking": ("b7a37c9", mixtures),
    "CimpleG": ("5834e69", purified),
    "EpiDISH": ("1b9a3e7", arrays),
    "deconvolution_models": ("367ee0b", labelled_reads),
    "methylhead": ("8d06258", reads),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="the folder that holds the clones; any of them may be absent")
    parser.add_argument("out", type=Path, help="the folder to fill, which CYTOSIFT_DATA then names")
    args = parser.parse_args()
    for repository, (commit, files) in REPOSITORIES.items():
        if not (args.clones / repository).is_dir():
            print(f"{args.clones / repository} is absent, so its data are left out.")
            continue
        for name, content in files(partial(git_show, args.clones / repository, commit)):
            (args.out / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                (args.out / name).write_bytes(content)
            else:
                content.to_csv(args.out / name, sep="\t")


if __name__ == "__main__":
    main()
