import json

import pytest

from op_strategies.base.errors import AscendError
from op_strategies.prototype.json_file import parse_prototypes

PORT = '"param_type": "required", "format": ["ND", "ND"], "type": ["fp16", "float"]'
TEXT = f"""[{{"op": "AddCustom", "language": "cpp",
  "input_desc": [{{"name": "x", {PORT}}}, {{"name": "y", {PORT}}}],
  "output_desc": [{{"name": "z", {PORT}}}],
  "attr": [{{"name": "scale", "param_type": "optional", "type": "float", "default_value": 1.0}}]}}]
"""


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.strip()[1:-1].encode(),
        TEXT.replace("fp16", "HALF").replace('"float"]', '"DT_FLOAT"]').encode(),
        TEXT.replace("fp16", "float16")
        .replace("ND", "nd")
        .replace("required", "REQUIRED")
        .encode(),
        TEXT.replace('"op"', '"Op"').replace("param_type", "paramType").encode(),
        TEXT.replace('["ND", "ND"]', '"ND"').replace('["fp16", "float"]', '"fp16, fp32"').encode(),
        TEXT.replace("1.0", '"1.0f"').encode(),
    ],
)
def test_spelling_and_encoding_make_no_difference(data):
    (op,) = parse_prototypes(data)
    assert [port.name for port in op.signature.ports] == ["x", "y", "z"]
    assert list(op.signature.expanded()) == [((d, "ND"),) * 3 for d in ("float16", "float32")]
    assert (op.type, dict(op.complete({}))) == ("AddCustom", {"scale": 1.0})


@pytest.mark.parametrize(
    ("kind", "written", "meant"),
    [
        ("bool", "False", False),
        ("int", "-3", -3),
        ("int", "", None),
        ("string", " 1 ", " 1 "),
        ("listInt", "{1, 2}", (1, 2)),
        ("list_int", "1,2", (1, 2)),
        ("list(float)", ["1", 2], (1.0, 2.0)),
        ("list_string", '["A"]', ("A",)),
        ("list_list_int", [[1], []], ((1,), ())),
        ("type", "fp16", "float16"),
    ],
)
def test_a_default_may_be_written_as_text(kind, written, meant):
    text = TEXT.replace('"float", "default_value": 1.0', f'"{kind}", "default_value": @')
    (op,) = parse_prototypes(text.replace("@", json.dumps(written)).encode())
    assert repr(op.attrs[0].default) == repr(meant)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cpp",', '"cpp"', "line 2, column 3"),
        ("AddCustom", "../add", r"\[0\].op: '../add' is not a name"),
        ("cpp", "cobol", r"\[0\].language"),
        ("output_desc", "ouput_desc", r"\[0\]: 'ouput_desc'.*Did you mean 'output_desc'"),
        ('"name": "y", ', "", r"\[0\].input_desc\[1\]: 'name' is missing"),
        ('"name": "y"', '"name": "x"', r"\[0\]: AddCustom: inputs: 'x' is declared twice"),
        ('"name": "y"', '"name": "y", "NAME": "w"', "'name' is given twice"),
        ("fp16", "fp17", r"\[0\].input_desc\[0\].type\[0\]: 'fp17'"),
        ('"ND", "ND"', '"ND"', r"input_desc\[0\].format: it lists 1"),
        ("required", "needed", r"input_desc\[0\].param_type"),
        ("1.0", '"one"', r"attr\[0\].default_value: 'one' is not of type float"),
        ("1.0", "[" * 400 + "]" * 400, r"attr\[0\].default_value"),
        ("1.0", "[" * 100_000, "nested too deeply"),
        ("1.0}", "1.0,}", "line 4.*no comma after the last"),
        (TEXT, "[]", "one or more operators"),
        (TEXT, "[3]", r"\[0\]: expected an object"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_reported_with_its_place(old, new, message):
    with pytest.raises(AscendError, match=message):
        parse_prototypes(TEXT.replace(old, new, 1).encode())


def test_a_key_of_the_users_own_is_ignored_with_a_warning():
    with pytest.warns(UserWarning, match=r"input_desc\[0\]: the key 'remark'"):
        (op,) = parse_prototypes(TEXT.replace('"x",', '"x", "remark": "left",').encode())
    assert op.inputs[0].dtypes == ("float16", "float32")
