"""A record finds its sources again after a move."""

from pathlib import Path

from asrkit.stored.made_from import Record, Source, read_record, write_record


def test_a_recipe_may_leave_the_folder_of_its_recordings(tmp_path, monkeypatch):
    (recipe := tmp_path / "talks/recipe").mkdir(parents=True)
    monkeypatch.chdir(recipe)
    write_record(Path("text"), Record("data import", 0, [Source("source", Path(".."), "corpus")]))
    moved = recipe.rename(tmp_path / "recipe")
    assert read_record(moved / "text").sources[0].path == tmp_path / "talks"
