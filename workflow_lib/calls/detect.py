"""Which layouts a text file could have, judged by the file alone."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from workflow_lib.calls.layouts import BASES, LAYOUTS, STRANDS, Layout, counts, layout_chunks, level_disagrees
from workflow_lib.calls.modifications import CODES, is_other_code, refuse_hmc_name
from workflow_lib.calls.named_columns import EXAMPLE, named_layout, names_columns, refuse_hmc_heading
from workflow_lib.errors import InputError
from workflow_lib.io.columns import Head, is_number, read_chunks

_MATCHES = {"n": is_number, "s": STRANDS.__contains__, "b": BASES.__contains__}

# Headings that only one caller writes. Tables with a row for each read have no counts yet.
_PER_SITE = {"called_sites_methylated", "beta_est", "mod_score", "percent_modified", "count_modified"}
_PER_READ = {
    "log_lik_ratio": "Sum them with nanopolish's calculate_methylation_frequency.py, or with `f5c meth-freq`.",
    "mod_cpgs": "Give the BED file of `rastair call`.",
    "forward_read_position": "Give the BED file of `modkit pileup`.",
}
# What a heading says that its column counts. The first that fits decides.
_COUNT_WORDS = {"unmeth": r"(un|non|not)[ _.-]?(meth|mod)", "meth": "meth|mod", "depth": "cov|depth|total"}


def has_call_headings(headings: Iterable[str]) -> bool:
    """Whether a header is a caller's, although it starts as a table of samples does."""
    found = {heading.lower() for heading in headings}
    return bool(found & {*_PER_SITE, *_PER_READ} or _dss_columns(found))


def candidate_layouts(head: Head, format: str | None) -> tuple[Head, list[Layout]]:
    """One layout, or look-alikes that differ only in where they put a CpG; and the head to read them by."""
    if format and names_columns(format):
        head, layout = named_layout(head, format)
        _check_levels(head, layout)
        return head, [layout]
    for heading in _PER_READ.keys() & head.headings:
        raise InputError(f"{head.path} has a row for each read, not counts for each CpG. {_PER_READ[heading]}")
    if format in (None, "dss", "dss-zero") and (columns := _dss_columns(head.headings)):
        head, layout = named_layout(head, columns)
        layouts = [replace(layout, name="dss"), replace(layout, name="dss-zero", base=0)]
        return head, _of_5mc(head, [layout for layout in layouts if format in (None, layout.name)])
    if format in (None, "rastair") and "beta_est" in head.headings and "genotype" not in head.headings:
        head, layout = named_layout(head, "chrom=1 start=start strand=strand meth=mod unmeth=unmod")
        return head, [replace(layout, name="rastair")]
    if "beta_est" in head.header and not head.line.rstrip("\r\n").endswith("\t"):
        head = head.by_delimiter()  # rastair may leave that column empty
    if kind := re.search(r'description=".* (CH[GH]) (merged )?(methylation|logit)', head.header):
        raise InputError(f"{head.path} holds {kind[1]} sites, not CpGs. Give MethylDackel's _CpG.bedGraph.")
    fitting = [layout for layout in LAYOUTS if _fits(layout, head.fields)]
    if format is None:  # without DSS's headings, two counts could be any two
        fitting = [layout for layout in fitting if not layout.name.startswith("dss")]
    if [layout.name for layout in fitting] == ["encode", "modbam2bed"] and format != "modbam2bed":
        fitting = [_by_score(head, *fitting)]
    layouts = [layout for layout in fitting if format in (None, layout.name)]
    if not layouts:
        raise _unknown(head, format, fitting)
    if len(layouts) > 1 and re.search(r'description=".* CpG methylation levels"', head.header):
        layouts = [layout for layout in layouts if layout.name == "bedgraph"] or layouts
    if len(layouts) > 1 and len(head.fields) == 5:
        layouts = [_level_or_count(head, *layouts)]
    _check_levels(head, layouts[0])
    if format is None:
        _check_headings(head, layouts[0])
    return head, _of_5mc(head, layouts)


def _dss_columns(headings: Iterable[str]) -> str | None:
    """The `format` that names the columns, if the headings are DSS's."""
    found = set(headings)
    chrom, pos = found & {"chr", "chrom", "chromosome", "seqnames"}, found & {"pos", "position"}
    return f"chrom={min(chrom)} pos={min(pos)} depth=n meth=x" if chrom and pos and {"n", "x"} <= found else None


def _check_headings(head: Head, layout: Layout) -> None:
    """With no level beside them, counts in another order than the format's would pass."""
    headings = head.headings
    if layout.level is not None or not headings or not re.search("pos|start|begin", headings[layout.pos]):
        return
    others = {layout.meth[0]: ("unmeth", "depth"), layout.unmeth: ("meth", "depth"), layout.depth: ("unmeth",)}
    for column, heading in enumerate(headings):
        counted = next((role for role, words in _COUNT_WORDS.items() if re.search(words, heading)), None)
        if counted in others.get(column, ()):
            raise InputError(
                f"{head.path} has the shape of {layout.name}, but its column {column + 1} is headed '{heading}', which "
                f"that format does not have there. Name the columns in `format`, as in '{EXAMPLE}'."
            )


def _of_5mc(head: Head, layouts: list[Layout]) -> list[Layout]:
    """Unless the rows name their modification, the headings or the file's name may."""
    code = b"" if layouts[0].code is None else head.fields[layouts[0].code].encode()
    if not (code in CODES or is_other_code(code)):
        refuse_hmc_heading(head, layouts[0])
        refuse_hmc_name(head.path)
    return layouts


def _by_score(head: Head, encode: Layout, modbam2bed: Layout) -> Layout:
    """modbam2bed's score says how much of the depth has a call. Others repeat the depth or the level there."""
    chunk = next(layout_chunks(head, modbam2bed))
    score, depth, level = (chunk.numbers[column] for column in (4, 9, 10))
    if (score == np.minimum(depth, 1000)).all() or not 0 < score[depth > 0].max(initial=0) <= 1000:
        return encode
    if np.isnan(level[depth > 0]).any():  # all of the site's reads were filtered
        return modbam2bed

    def misfit(layout: Layout) -> float:
        meth, called = counts(chunk, layout)
        return float(np.nansum(np.abs(level / 100 - meth / np.maximum(called, 1))))

    return min(modbam2bed, encode, key=misfit)


def _fits(layout: Layout, fields: list[str]) -> bool:
    if len(fields) != len(layout.shape):
        return False
    if layout.name == "modbam2bed" and not re.fullmatch(r"[5-8][a-zA-Z]+|mod[A-Z]|Xao", fields[3]):
        return False
    if layout.genotype and not re.fullmatch(r"\w+/\w+|\.", fields[layout.genotype]):
        return False
    for column, (kind, field) in enumerate(zip(layout.shape, fields, strict=True)):
        if kind in _MATCHES and not _MATCHES[kind](field) and column != layout.level:
            return False
        # Contigs may be numbered, and methylKit's first column is then a number too.
        if kind == "t" and column > layout.chrom and is_number(field):
            return False
    try:
        return layout.span is None or layout.allows(np.diff(np.array(fields[layout.pos : layout.pos + 2], float)))[0]
    except ValueError:
        return False


def _unknown(head: Head, format: str | None, fitting: list[Layout]) -> InputError:
    row = repr(" ".join(head.fields)[:120])
    name_them = f"If it has read counts, name their columns by heading or number in `format`, as in '{EXAMPLE}'."
    is_interval = all(map(str.isdecimal, head.fields[1:3])) and 0 <= int(head.fields[2]) - int(head.fields[1]) <= 2
    if len(head.fields) == 4 and not is_interval and not fitting and all(map(str.isdecimal, head.fields[1:])):
        return InputError(
            f"{head.path}: nothing says what the last two numbers of {row} count. {name_them} "
            "For DSS's chr, pos, N and X, set `format` to dss."
        )
    if len(head.fields) <= 4 and is_interval:
        return InputError(
            f"{head.path} has {len(head.fields)} columns ({row}), so no read counts, which deconvolution needs. Give "
            "Bismark's .cov file, or MethylDackel's bedGraph made without --fraction, --counts or --logit."
        )
    if fitting:
        names = " or ".join(dict.fromkeys(layout.name for layout in fitting))
        return InputError(f"{head.path}: {row} is no row of {format}, but fits {names}. Correct or remove `format`.")
    return InputError(
        f"{head.path}: its first row, {row}, with {len(head.fields)} columns, fits no known format of calls per site. "
        + name_them
    )


def _level_or_count(head: Head, as_level: Layout, as_count: Layout) -> Layout:
    """Five columns end with a depth, after either a fraction or a count."""
    columns = next(read_chunks(head, contig=0, numbers=[3, 4])).numbers
    value, depth = columns[3], columns[4]
    if (value > 1).any():
        # Deep amplicons would let a percentage pass for a count.
        if (value > 100).any() or (value > depth).any() or np.median(depth) <= 100:
            return as_count
        raise InputError(
            f"{head.path}: column 4 could be a percentage or, as in {as_count.name}, a count of methylated reads. "
            f"If it is a count, set `format` to {as_count.name}."
        )
    if ((value > 0) & (value < 0.9) & (depth > 1)).any():
        return as_level
    raise InputError(
        f"{head.path}: column 4 is never above 1, so it could be a fraction ({as_level.name}) or a count of "
        f"methylated reads ({as_count.name}). Set `format` to one of these."
    )


def _check_levels(head: Head, layout: Layout) -> None:
    """Other tools write the same number of columns with other meanings, which a level beside the counts gives away."""
    if layout.level is None:
        return
    chunk = next(layout_chunks(head, layout, level=True))
    level, (meth, depth) = chunk.numbers[layout.level], counts(chunk, layout)
    bad = level_disagrees(layout, level, meth, depth)
    if layout.meth:
        problem = "has a level that is not methylated / (methylated + unmethylated). Check the columns' meaning."
    else:
        # Only an exact level is held to its own scale here: a fraction in place of a percentage must not pass.
        bad = (depth > 0) & (np.abs(level / layout.full - meth / np.maximum(depth, 1)) > 0.0101)
        problem = "has a level that no count of its reads gives. Give raw calls, not smoothed or rescaled levels."
        if layout.full == 100 and 0 < level[depth > 0].max(initial=0) <= 1 and np.median(depth) < 50:
            chunk.refuse(level > 0, f"has a fraction where {layout.name} has a percentage. Give the caller's own file.")
    if bad.sum() > 0.1 * (depth > 0).sum():
        chunk.refuse(bad, problem)
