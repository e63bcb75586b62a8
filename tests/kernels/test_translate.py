"""The kernels become one Cython file, so their modules may not share a name."""

import runpy
from pathlib import Path

import pytest

translate = runpy.run_path(str(Path(__file__).parents[2] / "src_ext" / "translate.py"))["translate"]

DEFINITIONS = {
    "function": "@kernel\ndef {}(x: float) -> float:\n    return x\n",
    "constant": "{} = 3\n",
    "record": "class {}(NamedTuple):\n    size: int\n",
}


def translated(folder, **modules):
    (folder / "runtime").mkdir()
    (folder / "runtime" / "storage.py").write_text("STORAGES = [('float64', None)]\n")
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(text + DEFINITIONS["function"].format(f"{name}_kernel"))
    return "\n".join(translate(folder))


@pytest.mark.parametrize("first", DEFINITIONS)
@pytest.mark.parametrize("second", DEFINITIONS)
def test_two_modules_may_not_define_one_name(first, second, tmp_path):
    a, b = (DEFINITIONS[kind].format("shared") for kind in (first, second))
    with pytest.raises(ValueError, match=r"More than one kernel module defines shared\."):
        translated(tmp_path, a=a, b=b)


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_distinct_names_are_all_translated(kind, tmp_path):
    text = translated(
        tmp_path, a=DEFINITIONS[kind].format("ours"), b=DEFINITIONS[kind].format("yours")
    )
    assert " ours" in text and " yours" in text
