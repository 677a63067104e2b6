import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]


def test_the_wheel_holds_exactly_our_two_packages_and_the_command(tmp_path):
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(path) as wheel:
        (entry_points,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
        assert "streamwood = streamwood_worker.cli.app:main" in wheel.read(entry_points).decode()
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    roots = [ROOT / "model", ROOT / "worker"]
    sources = {file.relative_to(root).as_posix() for root in roots for file in root.rglob("*.py")}
    assert shipped == sources | {"streamwood/py.typed", "streamwood_worker/py.typed"}
    assert {name.partition("/")[0] for name in shipped} == {"streamwood", "streamwood_worker"}
