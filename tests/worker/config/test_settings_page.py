import re
from pathlib import Path

from streamwood_worker.config.fields import SETTINGS
from streamwood_worker.config.load import load_settings
from streamwood_worker.config.settings import WorkerSettings

PAGE = (Path(__file__).parents[3] / "docs" / "settings.md").read_text()


def test_the_page_gives_every_setting_with_its_default_and_choices():
    rows = {name: rest for name, *rest in re.findall(r"^\| `(\w+)` \| (?:`(.*?)` )?\| (.*) \|$", PAGE, re.MULTILINE)}
    assert {name: default for name, (default, _) in rows.items()} == {
        name: setting.default_text for name, setting in SETTINGS.items()
    }
    for name, setting in SETTINGS.items():
        assert all(f"`{choice}`" in rows[name][1] for choice in setting.choices), name


def test_the_pages_example_loads(tmp_path):
    (tmp_path / "s.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert load_settings(tmp_path / "s.toml", environ={}).build(WorkerSettings).kafka["sasl.username"] == "fraud"
