"""Machine files: what they may say, and the message for each mistake."""

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.cli import main
from lanescope.engine.machines.files import known_machines, user_folder
from lanescope.engine.sim.x86.calibration.host import load_machine
from lanescope.engine.sim.x86.model.forms import Form, family_of

from tests.support.x86 import PAPER


@pytest.fixture
def edited(tmp_path):
    def load(text):
        path = tmp_path / "mine.toml"
        path.write_text(f'base = "{PAPER}"\n{text}')
        return load_machine(str(path))

    return load


def timing(machine, form):
    return machine.timing(Form(form, family_of(form)))


def test_the_sample_of_format_1_reads_with_each_figure_and_its_basis():
    machine = load_machine(str(PAPER))
    core = machine.layers.figures["core"]
    assert [core[key] for key in ("dispatch_width", "cores", "window")] == [
        (8, "measured"),
        (4, "published"),
        (256, "assumed"),
    ]
    assert timing(machine, "vpmulld ymm, ymm, ymm") == (8, (machine.unit_numbers["V0"],), 2, 1, 2)
    assert timing(machine, "vpmullw zmm, zmm, zmm {k}").latency == 4  # its family's


def test_keys_that_the_sample_lacks_leave_its_machine_as_it_was():
    machine = load_machine(str(PAPER))
    assert "wide.closed_unit" in machine.layers.absent
    assert machine.beside_wide(machine.units("V")) == machine.units("V")
    assert (machine.prefetch.neighbour, machine.load_store.fill_turns) == (0, 0)


def test_an_endless_file_is_refused_and_hides_no_other():
    user_folder().mkdir(parents=True)
    (user_folder() / "huge.toml").write_text("# comment\n" * 200_000)
    with pytest.raises(LanescopeError, match=r"huge\.toml: it holds over 1 MiB"):
        load_machine("huge")
    assert load_machine("zen3").core.dispatch_width == 6


@pytest.mark.parametrize("name", known_machines("x86"))
def test_a_shipped_machine_is_the_same_once_written_out(name, tmp_path):
    assert main(["machine", name, "--out", str(tmp_path / "copy.toml")]) == 0
    assert load_machine(str(tmp_path / "copy.toml")).to_text() == load_machine(name).to_text()


def test_an_edited_family_outranks_the_forms_of_its_base(edited, tmp_path):
    machine = edited('[families]\n"vector multiply" = { latency = 2, units = "V*" }')
    (tmp_path / "flat.toml").write_text(machine.to_text())
    for one in (machine, load_machine(str(tmp_path / "flat.toml"))):
        assert timing(one, "vpmulld ymm, ymm, ymm")[:2] == (2, one.units("V"))


def test_the_work_of_removed_units_goes_to_the_last_one_left(edited, tmp_path):
    machine = edited("core.vector_units = 2")
    (tmp_path / "flat.toml").write_text(machine.to_text())
    for one in (machine, load_machine(str(tmp_path / "flat.toml"))):
        assert timing(one, "vaddps ymm, ymm, ymm").units == (one.unit_numbers["V1"],)


def test_a_name_finds_the_users_own_file():
    user_folder().mkdir(parents=True)
    (user_folder() / "wide.toml").write_text('base = "zen3"\nload_store.load_ports = 4')
    assert "Load 3" in load_machine("wide").unit_names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[core]\nwindow = 0",
            "mine.toml:3: core.window must be a whole number from 2 to 1000, not 0",
        ),
        ("[core]\n\nwindow = 1.5", "mine.toml:4: core.window must be a whole number"),
        ("core.clock_ghz = nan", "mine.toml:2: core.clock_ghz must be a number"),
        ("core.window = true", "core.window must be a whole number"),
        ("[l2]\nkb = 64", "mine.toml:3: l2.kb is not a known key\nDid you mean kib?"),
        ("[cache]\nkib = 1", "mine.toml:2: cache is not a known key"),
        ("l1 = 32", "mine.toml:2: l1 must be a table"),
        ("[l1]\nkib = { guessed = 3 }", "mine.toml:3: l1.kib has no clear value"),
        ("[l1]\nkib = 1\nways = 32", "mine.toml:3: l1.kib is too small for 32 ways"),
        ("load_store.load_bytes = 24", "load_store.load_bytes must be a power of two"),
        ('[families]\nshuffle = { latency = 1, units = "Q1" }', "shuffle.units names Q1"),
        ("[families]\nshuffle = { latency = 1, units = 2 }", "shuffle.units names 2"),
        ('[families]\nshufle = { latency = 1, units = "V1" }', "Did you mean shuffle?"),
        (
            '[forms]\n"add r64, r64" = { units = "I0" }',
            'mine.toml:3: forms."add r64, r64".latency is',
        ),
        ("[core\nwindow = 3", "mine.toml:2: not valid TOML"),
        ("format = 2", "mine.toml:2: format is 2\nThis version of Lanescope reads format 1."),
        ('kind = "npu"', "kind is 'npu', but this target needs 'x86'"),
    ],
)
def test_a_mistake_is_named_by_its_key(edited, text, message):
    with pytest.raises(LanescopeError) as caught:
        edited(text)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[core]\nwindow = 64", "core.clock_ghz is missing"),
        ('base = "a.toml"', "base leads back to a.toml"),
        ('base = "pentium"', "there is no x86 machine 'pentium'\nChoose from .*zen3"),
        ('base = "gone.toml"', "gone.toml: cannot read"),
    ],
)
def test_a_file_that_gives_no_whole_machine_is_refused(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(LanescopeError, match=message):
        load_machine(str(tmp_path / "a.toml"))
