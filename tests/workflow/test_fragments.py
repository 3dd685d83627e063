"""Fragment methods, from .pat files whose fragments are wholly methylated or wholly not."""

import pytest

from tests.workflow.projects import cytosift, table, write_project

MARKERS = 24


def write_pat(path, liver):
    """Even markers are unmethylated in liver, and odd ones in blood. Each has five CpGs."""
    with path.open("w") as pat:
        for marker in range(MARKERS):
            unmethylated = round(200 * (1 - liver if marker % 2 else liver))
            for pattern, copies in (("CCCCC", 200 - unmethylated), ("TTTTT", unmethylated)):
                if copies:
                    pat.write(f"chr1\t{5 * marker + 1}\t{pattern}\t{copies}\n")


def run(folder, **config):
    (folder / "genome.fa").write_text(">chr1\n" + ("A" * 980 + "CGTA" * 5) * MARKERS + "\n")
    write_pat(folder / "plasma.pat", 0.2)
    write_project(folder, {"sample": ["plasma"], "file": ["plasma.pat"]}, genome="genome.fa", unknowns=0, **config)
    cytosift(folder, "run", "results/proportions.tsv")
    found = table(folder / "results/proportions.tsv").query("cell_type == 'liver'")
    assert dict(zip(found["method"], found["proportion"], strict=True)) == pytest.approx(
        dict.fromkeys(config["methods"], 0.2), abs=0.01
    )


def test_a_uxm_atlas_serves_every_method(tmp_path):
    rows = [
        f"chr1\t{1000 * m + 981}\t{1000 * m + 998}\t{5 * m + 1}\t{5 * m + 6}"
        f"\t{['liver', 'blood'][m % 2]}\tm{m}\tU\t{1 - m % 2}\t{m % 2}\n"
        for m in range(MARKERS)
    ]
    header = "chr\tstart\tend\tstartCpG\tendCpG\ttarget\tname\tdirection\tliver\tblood\n"
    (tmp_path / "Atlas.l4.tsv").write_text(header + "".join(rows))
    run(tmp_path, atlas="Atlas.l4.tsv", methods=["uxm", "fragment", "adaptive"])


def test_references_with_fragments_make_their_own_shares(tmp_path):
    write_pat(tmp_path / "liver.pat", 1)
    write_pat(tmp_path / "blood.pat", 0)
    references = {"sample": ["l", "b"], "cell_type": ["liver", "blood"], "file": ["liver.pat", "blood.pat"]}
    run(tmp_path, references=references, methods=["uxm", "fragment"], markers={"method": "blocks", "per_type": 12})
