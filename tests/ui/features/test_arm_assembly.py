import pytest
from lanescope.cli import main

from tests.support.ide import SMOOTH


@pytest.mark.parametrize("target", ["cpu", "halide"])
def test_either_compilers_arm_code_leads_to_its_source(ide, target):
    path = ide.open(SMOOTH)
    ide.workspace.change_settings(path, target=target)
    ide.profile()
    ide.press("Ctrl+Shift+A")
    ide.settle()
    code = ide.window.workbench.panes["Code"].content
    assert code.current_pane is code.panes["arm"], ide.console
    lines = ide.recording.listings["arm"].text.split("\n")
    line = next(n for n, text in enumerate(lines, 1) if "fsqrt v" in text)
    ide.choose(code.menu_for(code.current_pane, line), "Go to Source")
    assert ide.editor.textCursor().blockNumber() + 1 == 7


def test_it_is_exported_with_each_instructions_place(tmp_path):
    (script := tmp_path / "smooth.py").write_text(SMOOTH)
    out = tmp_path / "smooth.s"
    assert main(["export", str(script), "--to", "lanescope-arm", "--out", str(out)]) == 0
    roots = [line for line in out.read_text().split("\n") if "fsqrt v" in line]
    assert roots and all(line.endswith("// root smooth.py:7") for line in roots)
