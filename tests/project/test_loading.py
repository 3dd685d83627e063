import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.workflow.projects import ROOT, write_calls_cohort
from workflow_lib.analysis.methods import METHODS
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import Kit
from workflow_lib.project.check import PROGRAMS, check_project, missing_programs
from workflow_lib.project.config import as_typed, complete_config, read_config
from workflow_lib.project.loading import load_project
from workflow_lib.project.needs import describe_needs, memory_problems
from workflow_lib.project.sources import safe_name

READ = "@r1\nATTGATTG\n+\nIIIIIIII\n"
SCHEMA = yaml.safe_load((ROOT / "config/schemas/config.schema.yaml").read_text())


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_calls_cohort(tmp_path, {"a.cov": 0.1, "b.cov": 0.2})
    for name in ("r1.fq", "r2.fq", "r3.fq"):
        Path(name).write_text(READ)

    def load(sheet="sample,file\na,a.cov\n", **config):
        Path("samples.csv").write_text(sheet)
        return load_project({"samples": "samples.csv", "atlas": "atlas.tsv", **config})

    return load


def test_every_problem_is_listed_at_once(load):
    with pytest.raises(InputError) as error:
        load("sample,file,kit\na,gone.cov,\nb,b.cov,swfit\n", protocl="fast", markers={"windw": 1}, methods=["celfi"])
    for text in ("'protocol'?", "'window'?", "'celfie'?", "line 2: sample 'a'", "gone.cov does not exist", "'swift'?"):
        assert text in str(error.value)


@pytest.mark.parametrize(
    ("sheet", "config", "message"),
    [
        ("sample,file\n", {}, "has no samples"),
        ("sample,path\na,a.cov\n", {}, "no 'file' column"),
        ("sample,file\n,a.cov\n", {}, "line 2: the row has no sample"),
        ("sample,file,flie2\na,r1.fq,r2.fq\n", {}, "misspelling of 'file2'"),
        ("sample,file,file2\na,r1.fq,r2.fq\na,r3.fq,\n", {}, "paired on only one of lines 2 and 3"),
        ("sample,file\na,a.cov\na,./a.cov\n", {}, "twice"),
        ("sample,file\na,a.cov\na,r1.fq\n", {}, "fastq file here and a calls file on line 2"),
        ("sample,file,group\na,a.cov,x\na,b.cov,y\n", {}, "group 'y' here but 'x' above"),
        ("sample,file\na,r1.fq\n", {}, "needs a 'genome'"),
        ("sample,file,kit\na,r1.fq,pbat\n", {"protocol": "fast", "genome": "genome.fa"}, "bismark"),
        ("sample,file,build\na,a.cov,mm9\n", {"genome": "genome.fa"}, "chains: {mm9"),
        ("sample,file,purity\na,a.cov,40\n", {"methods": "emeth"}, "not a percentage"),
        ("sample,file\na,a.cov\n", {"markers": {"method": "blocks", "bed": "a.cov"}}, "both `method: bed`"),
        ("sample,file\na,a.cov\n", {"unknowns": 1}, "too many for celfie"),
        ("sample,file\na,a.cov\n", {"unknowns": "two"}, "Give auto, or a whole number"),
        ("sample,file\na,a.cov\n", {"methods": "fragment"}, "needs fragments"),
        ("sample,file\na,a.cov\n", {"atlas": None}, "either 'references'"),
        ("sample,file\na,a.cov\n", {"atlas": "celfie", "build": "hg19"}, "is on hg38"),
        ("sample,file\na,a.cov\n", {"statistics": {"covariates": ["age"]}}, "age"),
    ],
)
def test_refusals_name_their_cause(load, sheet, config, message):
    with pytest.raises(InputError) as error:
        load(sheet, **config)
    assert message in str(error.value)


def test_an_input_is_never_a_file_that_the_workflow_overwrites(load):
    Path("results").mkdir()
    Path("atlas.tsv").rename("results/atlas.tsv")
    Path("link.tsv").symlink_to("results/atlas.tsv")
    for atlas in ("results/atlas.tsv", "link.tsv"):
        with pytest.raises(InputError, match="Copy it elsewhere"):
            load(atlas=atlas)


def test_covariates_are_no_misspellings(load):
    assert list(load("sample,file,parity,group2\na,a.cov,1,x\n").sheet) == ["sample", "parity", "group2"]


def test_lanes_kits_and_synonyms(load):
    sheet = "Sample;FASTQ_1;File 2;Kit;Group\n001;r1.fq;r2.fq;EM-seq;x\n"
    project = load(sheet, genome="genome.fa", kit_overrides={"clip_3p_r2": 3}, scope="markers")
    (sample,) = project.cohort
    assert (sample.name, sample.paired, sample.scope) == ("001", True, "markers")
    assert sample.kit == Kit(10, 10, 10, 3, max_insert=1000)
    assert project.sheet.to_dict("records") == [{"sample": "001", "group": "x"}]


def test_yaml_is_read_as_meant():
    config, problems = complete_config(yaml.safe_load("{samples: s, atlas: , build: 38, celfie: {tolerance: 1e-5}}"))
    assert not problems
    assert ("atlas" in config, config["build"], config["celfie"]) == (False, "38", {"tolerance": 0.00001})


def test_check_finds_missing_programs_and_the_wrong_build(load, monkeypatch):
    monkeypatch.setenv("PATH", "")
    Path("shifted.cov").write_text("".join(f"chr1\t{p}\t{p}\t50\t5\t5\n" for p in range(550, 40_000, 100)))
    project = load("sample,file\na,a.cov\nb,shifted.cov\nc,r1.fq\n", genome="genome.fa")
    (programs,), (build,) = missing_programs(PROGRAMS), check_project(project)
    assert "MethylDackel" in programs
    assert "sample 'b'" in build and "build" in build


def test_the_schema_the_manual_and_the_code_know_the_same_settings():
    assert SCHEMA["properties"]["methods"]["items"]["enum"] == list(METHODS)
    assert SCHEMA["properties"]["kit_overrides"]["properties"].keys() == vars(Kit()).keys()
    manual = (ROOT / "config/README.md").read_text()
    for key, node in SCHEMA["properties"].items():
        for name in node.get("properties", [key]):
            assert f"`{name}`" in manual or f"`{key}.{name}`" in manual
    assert complete_config(yaml.safe_load((ROOT / "config/template/config.yaml").read_text()))[1] == []


@given(st.text(min_size=1), st.text(min_size=1))
def test_safe_names_are_plain_and_distinct(one, other):
    assert safe_name(one).replace("-", "").replace("_", "").isalnum() and safe_name(one).isascii()
    assert (safe_name(one) == safe_name(other)) == (one == other)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["method", "window", "x"]), inner),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from(list(SCHEMA["properties"])), VALUES))
def test_any_config_is_completed_or_explained(given_config):
    config, problems = complete_config(given_config)
    assert config["protocol"] in ("bismark", "fast") and isinstance(config["markers"]["window"], int)
    assert all(problem.startswith("config: ") for problem in problems)


NUMBERED = "sample,file,group\n007,a.cov,no\n010,b.cov,yes\n8,a.cov,01\n1e3,b.cov,01\n"


def test_names_in_the_config_stay_as_typed(load):
    Path("config.yaml").write_text(
        "exclude_samples: [007, 010]\nstatistics: {baseline: 01}\ncell_groups: {no: [liver]}\n"
        "seed: 010\nunknowns: 0\nchunk_gb: 1e-1\nkit_overrides: {deduplicate: no}\nindex:\n"
    )
    project = load(NUMBERED, **read_config("config.yaml"))
    assert [sample.name for sample in project.cohort] == ["8", "1e3"]
    assert project.config["statistics"] == {"baseline": "01"} and project.config["cell_groups"] == {"no": ["liver"]}
    assert [project.config[key] for key in ("seed", "unknowns", "chunk_gb")] == [10, 0, 0.1]
    assert project.cohort[0].kit.deduplicate is False


@pytest.mark.parametrize(("excluded", "message"), [(["01O"], "no sample has that name"), ([8], "may be '010'")])
def test_an_exclusion_must_name_one_sample(load, excluded, message):
    with pytest.raises(InputError, match=message):
        load(NUMBERED, exclude_samples=excluded)


def test_json_with_tabs_and_names_that_look_like_dates_are_read(tmp_path):
    (tmp_path / "a.json").write_text('{\n\t"seed": 1\n}')
    (tmp_path / "b.yaml").write_text("exclude_samples: ['2021-17-03']")
    given = {"seed": 1, "exclude_samples": ["2021-17-03"]}
    assert as_typed(given, [tmp_path / "a.json", tmp_path / "b.yaml"]) == given


def test_an_extra_option_that_the_workflow_decides_is_refused(load):
    with pytest.raises(InputError, match=r"'extra.methyldackel' has --fraction"):
        load(extra={"methyldackel": "--minDepth 2 --fraction"})


def test_too_many_markers_for_the_memory_are_refused_at_once(load, monkeypatch):
    os.truncate(shutil.copy("genome.fa", "large.fa"), 3_100_000_000)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4000")
    settings = {"sheet": "sample,file,format\na,r1.fq,fastq\n", "genome": "large.fa", "protocol": "fast"}
    for markers, refused in ((1600, False), (12_000, True)):
        rows = "".join(f"chr1\t{1000 * row}\t{1000 * row + 500}\t0.1\t0.9\n" for row in range(markers))
        Path("many.tsv").write_text(f"chrom\tstart\tend\tliver\tblood\n{rows}")
        problems = memory_problems(load(**settings, scope="markers", atlas="many.tsv"))
        assert ["Use fewer markers" in problem for problem in problems] == [True] * refused


def test_a_run_that_cannot_fit_is_refused_at_once_and_pointed_to_the_sieve(load, monkeypatch):
    for name, size in {"large.fa": 500_000_000, "r1.fq": 50_000_000_000}.items():
        os.truncate(name if Path(name).exists() else shutil.copy("genome.fa", name), size)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "8000")
    settings = {"sheet": "sample,file,format\na,r1.fq,fastq\n", "genome": "large.fa", "protocol": "fast"}
    (problem,) = memory_problems(project := load(**settings))
    assert "Indexing the genome needs about" in problem and "`scope: markers`" in problem
    assert memory_problems(load(**settings, scope="markers")) == []
    describe_needs(project, (said := []).append)
    assert re.search(
        r"Time: roughly \d+ (hours|minutes).*With `scope: markers` it would be \d+ minutes", " ".join(said)
    )


def test_names_hold_nothing_that_snakemake_or_trim_galore_takes_for_its_own(load):
    first, second = load("sample,file\n<b>,a.cov\nS1_trimmed,b.cov\n").cohort
    assert first.file_stem == "%3Cb>" and "_trimmed" not in second.id
