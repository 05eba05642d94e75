import pytest

LOG_ROWS = "1,a,1,0.5,a\n2,b,0,0.5,a\n2,a,0,0.5,b\n1,b,1,0.5,b\n"


@pytest.fixture
def _in_log_directory(tmp_path, monkeypatch):
    """Changes to a directory that holds log.csv and log.vw."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("x,item,reward,propensity,rule\n" + LOG_ROWS * 25)
    (tmp_path / "log.vw").write_text("1:-1:0.5 | x:1\n2:0:0.5 | x:2\n" * 5)
