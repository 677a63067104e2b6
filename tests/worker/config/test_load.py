import pytest

from streamwood.errors import SettingsError
from streamwood.settings import ModelSettings
from streamwood_worker.config.load import load_settings
from streamwood_worker.config.settings import WorkerSettings

REQUIRED = 'name = "fraud"\ntarget = "y"\ntask = "classification"\n'


@pytest.fixture
def load(tmp_path):
    def load(toml=REQUIRED, flags=None, **variables):
        (tmp_path / "s.toml").write_bytes(toml.encode())
        return load_settings(tmp_path / "s.toml", flags, {f"STREAMWOOD_{k}": v for k, v in variables.items()})

    return load


def test_flags_override_variables_which_override_the_file(load):
    given = load(REQUIRED + "trees = 5\nseed = 5\nshards = 5", {"trees": "70"}, TREES="6", SEED="6")
    settings = given.build(WorkerSettings, shards=9, threads=2)
    assert (settings.trees, settings.seed, settings.shards, settings.threads) == (70, 6, 5, 2)
    assert "seed" in given
    assert "brokers" not in given
    assert given.get("brokers") == "localhost:9092"


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("features", "a, card.*", ("a", "card.*")),
        ("missing", "", ()),
        ("class_weight", "true=10,<=50K=0.5", {"true": 10, "<=50K": 0.5}),
        ("max_features", "1", 1),
        ("max_features", "1.0", 1.0),
        ("max_features", "sqrt", "sqrt"),
        ("target", "007", "007"),
        ("create_topics", "false", False),
    ],
)
def test_text_is_read_as_the_settings_type(load, name, text, value):
    found = getattr(load(flags={name: text}).build(WorkerSettings), name)
    assert (found, type(found)) == (value, type(value))


def test_a_file_from_windows_may_use_tomls_own_types(load):
    toml = REQUIRED + "positive_class = true\nmissing = [-200]\ntrain_from = 2026-03-01\nignore = 'a,b'"
    settings = load("\ufeff" + toml.replace("\n", "\r\n")).build(WorkerSettings)
    assert (settings.positive_class, settings.missing, settings.train_from) == ("true", ("-200",), "2026-03-01")
    assert settings.ignore == ("a", "b")


def test_tables_merge_key_by_key_and_secrets_stay_out_of_sight(load):
    toml = REQUIRED + '[kafka]\nsasl.username = "me"\nsasl.password = "old"\n[topics]\ntrain = "a"'
    given = load(toml, KAFKA__SASL_PASSWORD="hunter2", TOPICS__ERRORS="b")
    settings = given.build(WorkerSettings)
    assert settings.kafka == {"sasl.username": "me", "sasl.password": "hunter2"}
    assert (settings.topic("train"), settings.topic("errors")) == ("a", "b")
    assert "hunter2" not in repr(given)


def test_one_file_serves_commands_that_need_only_part_of_it(load):
    assert load(REQUIRED + "shards = 2").build(ModelSettings) == ModelSettings(target="y", task="classification")
    assert load('name = "m"').cluster().topic("train") == "m.train"


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        (REQUIRED + "tres = 3", ["'tres'", "Did you mean 'trees'?"]),
        (REQUIRED + "trees = 0", ["trees is 0", "s.toml", ">= 1"]),
        (REQUIRED + "sharding = 'rows'", ["Give records or trees"]),
        (REQUIRED + "[kafka]\ntrees = 3", ["below [kafka]"]),
        (REQUIRED + "kafka = 'hunter2'", ["must be a table"]),
        (REQUIRED + "[kafka]\nsasl.password = hunter2", ["not valid TOML", "line 5"]),
        ('name = "m"', ["--target", "STREAMWOOD_TARGET", "--config"]),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(load, toml, words):
    with pytest.raises(SettingsError) as refusal:
        load(toml).build(WorkerSettings)
    assert all(word in str(refusal.value) for word in words), refusal.value
    assert "hunter2" not in str(refusal.value)


def test_unknown_variables_only_warn_and_never_show_their_value(load, capsys):
    given = load("", TRES="3", KAFKA_SASL_PASSWORD="hunter2", METRICS_PORT="tcp://10.0.0.1:9464", SEED="")
    assert given.values == {}
    warnings = capsys.readouterr().err
    assert "Did you mean STREAMWOOD_TREES?" in warnings
    assert warnings.count("Warning") == 3
    assert "hunter2" not in warnings


def test_a_variable_can_name_the_file(tmp_path):
    with pytest.raises(SettingsError, match=r"absent\.toml: No such file"):
        load_settings(environ={"STREAMWOOD_CONFIG": str(tmp_path / "absent.toml")})
