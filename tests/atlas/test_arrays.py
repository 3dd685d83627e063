import numpy as np
import pytest
from numpy.testing import assert_allclose

from workflow_lib.atlas.marker_tables import is_marker_table, read_marker_table
from workflow_lib.errors import InputError

# Each kind of column, for two probes. The second probe failed in sample b.
CELLS = {
    "A": ("0.25", "0.6"),
    "B": ("0.5", "0.1"),
    "Am": ("1000", "3000"),
    "Au": ("2900", "1900"),
    "Bm": ("2100", "30"),
    "Bu": ("2000", "170"),
    "Ap": ("0", "1e-3"),
    "Bp": ("0.0", "0.04"),
    "n": ("14", "9"),
    "gene": ("TP53;TP53", ""),
    "id": ("cg00000029", "cg00000108"),
}
REPORT = (
    "[Header]\nGSGX Version\t1.9.0\nReport Date\t1/2/2020\n[Group Methylation Profile]\nTargetID\tg.AVG_Beta\ncg1\t1\n"
)


def matrix(columns):
    headings, kinds = zip(*(column.split("=") for column in columns.split(",")), strict=True)
    return "".join("\t".join(row) + "\n" for row in [headings, *zip(*map(CELLS.get, kinds), strict=True)])


@pytest.mark.parametrize(
    "columns",
    [
        "Index=n,TargetID=id,ProbeID_A=n,a.AVG_Beta=A,a.Intensity=Am,a.Avg_NBEADS_A=n,a.BEAD_STDERR_A=A,a.Signal_A=Au,"
        "a.Signal_B=Am,a.Detection Pval=Ap,b.AVG_Beta=B,b.Detection Pval=Bp,CHR=n,MAPINFO=Am,RELATION=gene",
        "ID_REF=id,a=A,Detection Pval=Ap,b=B,Detection Pval=Bp",
        "ID_REF=id,a=A,Detection.Pval=Ap,b=B,Detection.Pval.1=Bp",
        "=id,a=A,b=B,b_Detection_PValue=Bp,a_Detection_PValue=Ap",
        "a.AVG_Beta=A,b.AVG_Beta=B,b.Detection Pval=Bp,TargetID=id",
        "probe=id,a_beta=A,a_detP=Ap,b_beta=B,b_detP=Bp",
        "ID_REF=id,a Average Beta=A,b Average Beta=B,b Detection Pval=Bp",
        "ID_REF=id,a Unmethylated Signal=Au,a Methylated Signal=Am,a Detection Pval=Ap,"
        "b Unmethylated Signal=Bu,b Methylated Signal=Bm,b Detection Pval=Bp",
        "ID_REF=id,a.Methylated.signal=Am,a.Unmethylated.signal=Au,Detection Pval=Ap,"
        "b.Methylated.signal=Bm,b.Unmethylated.signal=Bu,Detection Pval=Bp",
        "TargetID=id,a.Signal_A=Au,a.Signal_B=Am,b.SignalA=Bu,b.SignalB=Bm,b.Pval=Bp",
        "IlmnID=id,Meth_a=Am,Meth_b=Bm,Unmeth_a=Au,Unmeth_b=Bu,DetP_a=Ap,DetP_b=Bp",
        "ID_REF=id,a=A,b=B,Detection Pval=Ap,Detection Pval=Bp",
        "ID_REF=id,a=A,Detection Pval 1=Ap,b=B,Detection_Pval_2=Bp",
        "ID_REF=id,a=A,a (Detection Pval)=Ap,b=B,bDetection Pval=Bp",
        "ID_REF=id,a=A,a_pOOBAH=Ap,b=B,Detection=Bp",
        "TargetID=id,a.AVG_Beta=A,a.Dectection Pval=Ap,b.AVG_Beta=B,b.Detection Pval=Bp,b.Delta Beta=A",
    ],
)
@pytest.mark.parametrize("report", [False, True])
def test_only_levels_are_samples_and_failed_probes_are_missing(saved, columns, report):
    text = matrix(columns)
    path = saved(f"{REPORT}[Sample Methylation Profile]\n{text}[Control Probe Profile]\nx\ty\n" if report else text)
    table = read_marker_table(path)
    assert is_marker_table(path)
    assert (table.names, tuple(table.markers["probe"]), table.depth) == (("a", "b"), CELLS["id"], None)
    assert_allclose(table.levels, [[0.25, 0.6], [0.5, np.nan]])


def test_an_export_is_known_by_its_heading_whatever_its_probes_are_called(saved):
    table = read_marker_table(saved("TargetID,ProbeID,a.AVG_Beta,CHROMOSOME\nAATK_E63_R,2976,0.6,17\n"))
    assert (table.names, list(table.markers["probe"])) == (("a",), ["AATK_E63_R"])


@pytest.mark.parametrize("names", [("pancreas_beta", "beta cell"), ("Methylated control", "Unmethylated control")])
@pytest.mark.parametrize("more", ["", ",Detection Pval=Ap"])
def test_names_that_sound_like_an_arrays_columns_are_kept(saved, names, more):
    table = read_marker_table(saved(matrix(f"probe=id,liver=A,{names[0]}=A,{names[1]}=B{more}")))
    assert table.names == ("liver", *names)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("ID_REF=id,a Methylated signal=Am,a Detection Pval=Ap", "only one of the methylated and the unmethylated"),
        ("ID_REF=id,a=A,c Detection Pval=Ap", "unclear whose detection p-values"),
        ("ID_REF=id,a=A,b=B,c=B,Detection Pval=Ap,Detection Pval=Bp", "unclear whose detection p-values"),
        ("ID_REF=id,a=A,Detection Pval=n", "holds no detection p-values"),
        ("ID_REF=id,a Detection Pval=Ap", "no beta values"),
        ("probe=id,a_methylated=n,a_unmethylated=n", "Read counts need"),
        ("ID_REF=id,AVG_Beta=A,AVG_Beta=B", "more than one column"),
    ],
)
def test_a_doubtful_matrix_is_refused_with_the_cause(saved, columns, message):
    with pytest.raises(InputError, match=message):
        read_marker_table(saved(matrix(columns)))
