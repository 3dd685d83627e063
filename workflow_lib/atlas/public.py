"""Public atlases, genomes and chains by name. None is bundled: each has its own licence."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from workflow_lib.errors import InputError
from workflow_lib.files import cached_folder
from workflow_lib.genome.contigs import build_key
from workflow_lib.genome.fasta import control_records
from workflow_lib.io.downloads import fetch

log = logging.getLogger(__name__)

_GITHUB = "https://raw.githubusercontent.com"
_CELFIE = f"{_GITHUB}/christacaggiano/celfie/b836b35e5628f8fe628a96d62a49c3bca1fe0993"
_MOSS = f"{_GITHUB}/nloyfer/meth_atlas/0f335613d9ff1c1208fded0bc39fae5934e51d53"
_UXM = f"{_GITHUB}/nloyfer/UXM_deconv/8d0bb456742ece21802bc8e651e080869c67c944/supplemental"
_HM450 = f"{_GITHUB}/zhou-lab/InfiniumAnnotationV1/30aececa6e7b6cea5fe03c526a00984a5b9abcf7/Anno/HM450"
_UCSC = "https://hgdownload.soe.ucsc.edu/goldenPath"
_YISSUM = "Yissum research licence: no commercial use, and no passing on except to other licensees"


class Download(NamedTuple):
    url: str
    checksum: str | None = None


@dataclass(frozen=True)
class PublicAtlas:
    kind: Literal["counts", "levels", "uxm"]
    credit: str
    licence: str
    files: dict[str | None, Download]  # by build; probe ids belong to no build

    @property
    def builds(self) -> tuple[str, ...]:
        return tuple(build for build in self.files if build)

    @property
    def build(self) -> str | None:
        """Its build, if it has just one."""
        return self.builds[0] if len(self.builds) == 1 else None


ATLASES = {
    "celfie": PublicAtlas(
        "counts",
        "Caggiano et al. 2021",
        "AGPL-3.0",
        {
            "hg38": Download(
                f"{_CELFIE}/tim_matrix.txt", "sha256:103aad66cc3ebc19930a1ef458e78abde46c5b63ec194a4ca6b4886c91f73b6c"
            )
        },
    ),
    "moss": PublicAtlas(
        "levels",
        "Moss et al. 2018",
        _YISSUM,
        {
            None: Download(
                f"{_MOSS}/reference_atlas.csv",
                "sha256:4b97dd2a8ba7bf41008e20703e8e12df731179e95cee50fdc12c4d2c202f05b1",
            )
        },
    ),
    "uxm-u25": PublicAtlas(
        "uxm",
        "Loyfer et al. 2023",
        _YISSUM,
        {
            "hg19": Download(
                f"{_UXM}/Atlas.U25.l4.hg19.tsv",
                "sha256:0f702de1099469fee919f38eea00576a73b547c8760be461e4b3168f12ef5f5d",
            ),
            "hg38": Download(
                f"{_UXM}/Atlas.U25.l4.hg38.tsv",
                "sha256:0581dfb6113974395e6c17e139e1059d969a5991a662ffb37684450c11cf0dff",
            ),
        },
    ),
    "uxm-u250": PublicAtlas(
        "uxm",
        "Loyfer et al. 2023",
        _YISSUM,
        {
            "hg19": Download(
                f"{_UXM}/Atlas.U250.l4.hg19.tsv",
                "sha256:6816ecd47673009ba7b1eece6ed2d058b20fd704b0e0fb7376efb0d5e712a591",
            ),
            "hg38": Download(
                f"{_UXM}/Atlas.U250.l4.hg38.full.tsv",
                "sha256:5cd05666dc1fbf9686b30a022d6178979dd996a91f4d84cf0ffd7c46dba6a18b",
            ),
        },
    ),
}
MANIFESTS = {
    ("moss", "hg38"): Download(f"{_HM450}/HM450.hg38.manifest.tsv.gz"),
    ("moss", "hg19"): Download(f"{_HM450}/archive/202209/HM450.hg19.manifest.tsv.gz"),
}
GENOMES = {
    "hg38": Download(
        "https://ftp.ncbi.nlm.nih.gov/genomes/all/GCA/000/001/405/GCA_000001405.15_GRCh38/"
        "seqs_for_alignment_pipelines.ucsc_ids/GCA_000001405.15_GRCh38_no_alt_analysis_set.fna.gz",
        "md5:a08035b6a6e31780e96a34008ff21bd6",
    ),
    "hg19": Download(f"{_UCSC}/hg19/bigZips/analysisSet/hg19.p13.plusMT.no_alt_analysis_set.fa.gz"),
}
# GenBank's J02459.1 and L09137.2, as New England Biolabs gives them for the controls of its kits.
CONTROL_DNAS = Download(
    f"{_GITHUB}/nebiolabs/EM-seq/7cb67e1aacfc39e39a5a5784c95745651fdc4eed/assets/methylation_controls.fa",
    "sha256:f80ffb520df264aa8ee0c400908ac86b24dd6348a81d0813ef7616e76f725b11",
)
CHAINS = {
    ("hg19", "hg38"): Download(
        f"{_UCSC}/hg19/liftOver/hg19ToHg38.over.chain.gz", "md5:35887f73fe5e2231656504d1f6430900"
    ),
    ("hg38", "hg19"): Download(f"{_UCSC}/hg38/liftOver/hg38ToHg19.over.chain.gz"),
}


def fetch_atlas(name: str, build: str | None = None) -> Path:
    """`build` may be left out for an atlas that has at most one."""
    if name not in ATLASES:
        raise InputError(f"There is no public atlas named '{name}'. Choose from {', '.join(ATLASES)}, or give a file.")
    atlas = ATLASES[name]
    key = build_key(build) if build and atlas.builds else atlas.build
    if key not in atlas.files:
        raise InputError(
            f"The atlas '{name}' is on {' or '.join(atlas.builds)}, but the build is {build or 'not given'}. "
            "Set build to the atlas's; samples on another build are lifted over."
        )
    log.warning("The atlas '%s' is by %s. Licence: %s.", name, atlas.credit, atlas.licence)
    return fetch(*atlas.files[key])


def fetch_manifest(name: str, build: str) -> Path:
    """The manifest of the public atlas `name`."""
    if (name, build_key(build)) not in MANIFESTS:
        raise InputError(f"No manifest is known for the atlas '{name}' on {build}. Give one as a file.")
    log.warning("The manifest is from the Zhou lab's InfiniumAnnotation, and its terms apply.")
    return fetch(*MANIFESTS[name, build_key(build)])


def fetch_genome(build: str) -> Path:
    if build_key(build) not in GENOMES:
        raise InputError(f"Only {' and '.join(GENOMES)} can be downloaded, not {build}. Give the genome's FASTA file.")
    return fetch(*GENOMES[build_key(build)])


def fetch_control_dnas() -> Path:
    """A FASTA file of lambda and pUC19. It is empty if they cannot be had, since the proportions need neither."""

    def fill(folder: Path) -> None:
        (folder / "controls.fa").write_bytes(control_records(fetch(*CONTROL_DNAS)))

    try:
        return cached_folder("downloads/control-dnas", fill) / "controls.fa"
    except InputError as error:
        log.warning("Lambda and pUC19 are not added to the genome. To add them, give `spike_ins`. %s", error)
        return cached_folder("downloads/no-control-dnas", lambda folder: (folder / "none.fa").touch()) / "none.fa"


def fetch_chain(source: str, target: str) -> Path:
    if (key := (build_key(source), build_key(target))) not in CHAINS:
        raise InputError(f"No chain from {source} to {target} can be downloaded. Give its file under chains.")
    log.warning("The chain from %s to %s is from UCSC, and UCSC's terms apply.", source, target)
    return fetch(*CHAINS[key])
