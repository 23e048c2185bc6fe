import subprocess
import sys

from jobs.cli import main


def test_check_shows_columns_counts_and_groups_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(
        "Learner;Course;Day;Price\nu;a;14/03/2026;9\nu;a;15/03/2026;9\nv;b;16/03/2026;9\n"
    )
    (tmp_path / "courses.csv").write_text("course_id,provider\na,Big\nc,Big\nb,Small\n")
    assert main(["check", "--interactions", "log.csv", "--items", "courses.csv"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert set(lines) >= {
        'user_id from "Learner"',
        'checked: "Price"',
        "2 users, 3 items (3 on sale), 2 positives",
        "1 repeats of a pair, merged",
        "majority 1 2 50.0%",
        "from 2026-03-15 00:00 to 2026-03-16 00:00 UTC",
    }
    assert len(list(tmp_path.iterdir())) == 2


def test_check_takes_the_settings_of_a_home(faircda, tmp_path):
    (tmp_path / "log.csv").write_text("who,item_id\nu,a\n")
    (tmp_path / "faircda.toml").write_text('interactions = "log.csv"\nuser_column = "who"\n')
    assert 'from "who"' in faircda("check", "--home", tmp_path)


def test_a_missing_file_gets_one_line(tmp_path, capsys):
    assert main(["check", "--interactions", str(tmp_path / "log.csv")]) == 2
    assert capsys.readouterr().err == f"{tmp_path}/log.csv: no such file or folder. Check the path.\n"


def test_the_data_commands_load_nothing_heavy_for_their_help():
    code = (
        "import sys; from jobs.commands import check, demo, fetch, simulate;"
        "print({'numpy', 'pyarrow', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
