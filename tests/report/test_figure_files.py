"""Figures' files are the same whichever process saves them."""

import sys

import pytest

from workflow_lib.report import figure_files
from workflow_lib.report.canvas import Plot, house_style, lay_out, single

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def save(folder, monkeypatch, *, forked):
    monkeypatch.setattr(figure_files, "_may_fork", lambda: True)
    with house_style():
        figure, axes = single(1, 1)
        axes.imshow([[0, 1]])
        plot = lay_out(Plot("map", "", "", figure))
    with figure_files.saving_files([plot], folder, fork=forked):
        pass
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_another_process_saves_the_same_bytes(tmp_path, monkeypatch):
    files = save(tmp_path / "a", monkeypatch, forked=True)
    assert sorted(files) == ["map.pdf", "map.png"] and files == save(tmp_path / "b", monkeypatch, forked=False)


def test_its_failure_is_raised_in_the_caller(tmp_path, monkeypatch):
    (tmp_path / "taken").write_text("a file, where the folder should be")
    with pytest.raises(FileExistsError):
        save(tmp_path / "taken", monkeypatch, forked=True)
