"""What can be checked without running the examples. tests/workflow/test_demo.py runs them, on the demo's results."""

import argparse
import ast
import re
import runpy
import subprocess
import sys
from unittest.mock import patch

import pytest
import yaml
from snakemake.cli import get_argument_parser

from tests.manual.pages import PAGES, ROOT, anchors, blocks, commands, inline_code, links, prose, words
from workflow_lib.cli import main
from workflow_lib.io.sample_tables import read_sheet
from workflow_lib.project.config import complete_config

every_page = pytest.mark.parametrize("page", PAGES)


class Parsed(Exception):
    pass


def parse_cytosift(arguments):
    (module,) = (module for module in main.COMMANDS if module.__name__.endswith(f".{arguments[0]}"))
    with patch.object(module, "run", return_value=0) as run:
        main.main(arguments)
    (args,) = run.call_args.args
    parse_snakemake([*args.snakemake_options, *getattr(args, "options", [])])


def parse_snakemake(arguments):
    if arguments:
        get_argument_parser().parse_args(arguments)


def parse_script(arguments):
    """Run one of the repository's scripts as far as its own parser."""
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse_args(parser, arguments[2:] if arguments[0] == "-m" else arguments[1:])
        raise Parsed

    with (
        patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        patch.object(sys, "path", [str(ROOT / "benchmarks"), *sys.path]),
        pytest.raises(Parsed),
    ):
        if arguments[0] == "-m":
            runpy.run_module(arguments[1], run_name="__main__")
        else:
            assert "parse_args" in (ROOT / arguments[0]).read_text(), "without a parser, it would run in full"
            runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")


def parse_make(targets):
    assert set(targets) <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))


PARSERS = {"cytosift": parse_cytosift, "snakemake": parse_snakemake, "python": parse_script, "make": parse_make}


@every_page
def test_every_block_says_what_it_is(page):
    assert {block.language for block in blocks(page)} <= {"bash", "python", "yaml", "text", "snakemake"}
    assert (ROOT / page).read_text().count("```") == 2 * len(blocks(page))


@every_page
def test_the_real_parsers_accept_every_command(page):
    for block in blocks(page, "bash"):
        subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
        for program, *arguments in map(words, commands(block.code)):
            if program in PARSERS:
                PARSERS[program](arguments)
    for block in blocks(page, "python"):
        ast.parse(block.code)


@every_page
def test_commands_in_sentences_exist_with_their_options(page, capsys):
    """These are often only the start of a command, so what they leave out is not held against them."""
    for code in inline_code(page):
        if re.match(r"(python (-m )?benchmarks|snakemake |make |cytosift run )", code):
            PARSERS[words(code)[0]](words(code)[1:])
        elif command := re.match(r"cytosift((?: [a-z]+)+)", code):
            with pytest.raises(SystemExit, match="0"):
                main.main([*command[1].split(), "--help"])
            options = re.findall(r"--[\w-]+", capsys.readouterr().out)
            assert set(re.findall(r"--[\w-]+", code)) <= set(options), code


@every_page
def test_every_config_is_valid(page):
    for block in blocks(page, "yaml"):
        assert complete_config({"samples": "samples.tsv"} | yaml.safe_load(block.code))[1] == []


@every_page
def test_every_sheet_is_read_as_it_looks(page, tmp_path):
    for block in blocks(page, "text"):
        heading, *rows = block.code.splitlines()
        if re.match(r"sample[, ]", heading):
            starts = [match.start() for match in re.finditer(r"\S+", heading)]
            spans = list(zip(starts, [*starts[1:], None], strict=True))
            lines = ("\t".join(line[start:end].strip() for start, end in spans) for line in [heading, *rows])
            (tmp_path / "sheet").write_text("\n".join(lines))
            assert read_sheet(tmp_path / "sheet")["sample"].tolist() == [re.split("[, ]", row)[0] for row in rows]


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_every_link_leads_somewhere(page):
    for link in links(page):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = (ROOT / page).parent / path if path else ROOT / page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@every_page
def test_every_source_file_that_is_named_exists(page):
    for code in inline_code(page):
        if re.fullmatch(r"(workflow_lib|benchmarks|tests|rules|docs|envs)/[\w/]+\.\w+", code):
            assert (ROOT / code).is_file(), code


def test_each_setting_has_one_row_and_that_is_in_the_configuration():
    def first_cells(page):
        tables = re.findall(r"^\| (?:Key|Option|Setting)\b.*\n((?:\|.*\n)+)", prose(page), re.M)
        return [key for rows in tables for key in re.findall(r"^\| `([a-z][\w.]*)`", rows, re.M)]

    keys = first_cells("config/README.md")
    assert "min_depth" in keys and len(set(keys)) == len(keys)
    assert {page for page in PAGES if first_cells(page)} == {"config/README.md"}


def test_the_index_lists_every_page():
    listed = {(ROOT / "docs" / link.partition("#")[0]).resolve() for link in links("docs/README.md")}
    assert {(ROOT / page).resolve() for page in PAGES if page not in ("README.md", "docs/README.md")} <= listed
