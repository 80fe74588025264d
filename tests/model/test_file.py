import contextlib
import hashlib
import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import table

import leastwise as lw

FRAME = table(120)
FITS = {
    "plain": ("y ~ x + g", {}),
    "learned": ("log(y) ~ poly(x, 3) + bs(z, 5) + scale(w):h", {}),
    "robust": ("y ~ x * g", {"cluster": "site", "weights": "w"}),
    "ridge": ("y ~ 0 + x + g", {"alpha": 0.5}),
    "logistic": ("h ~ x + g", {}),
    "multinomial": ("g ~ x + z", {}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def saved(folder):
    texts = {}
    for name, (formula, options) in FITS.items():
        lw.fit(formula, FRAME, **options).save(folder / "model.json")
        texts[name] = (folder / "model.json").read_text()
    return texts


def loaded(folder, text):
    (folder / "model.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    return lw.load(folder / "model.json")


def signed(content):
    content.pop("sha256", None)
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return json.dumps(content | {"sha256": hashlib.sha256(canonical.encode()).hexdigest()})


@settings(max_examples=18)
@given(st.sampled_from(sorted(FITS)), st.integers(0, 1000))
def test_a_loaded_model_is_the_same_model(folder, name, seed):
    frame, (formula, options) = table(120, seed), FITS[name]
    model = lw.fit(formula, frame, **options)
    model.save(folder / "model.json")
    again = lw.load(folder / "model.json")
    assert again.to_dict() == model.to_dict() and str(again) == str(model)
    assert again.tidy().equals(model.tidy())
    np.testing.assert_array_equal(again.predict(frame), model.predict(frame))


def test_large_arrays_are_packed_exactly(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 150))
    model = lw.fit_arrays(x, rng.normal(size=600), cov="hc1")
    model.save(tmp_path / "model.json")
    again = lw.load(tmp_path / "model.json")
    assert "base64" in (tmp_path / "model.json").read_text()
    np.testing.assert_allclose(again.predict_interval(x), model.predict_interval(x), rtol=1e-13)


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    lw.fit("y ~ x + g", table(50_000)).save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 4000


def test_layout_and_line_ends_may_change(folder, saved):
    text = json.dumps(json.loads(saved["plain"]), indent=4).replace("\n", "\r\n")
    assert loaded(folder, "\ufeff" + text).n_obs == 120


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "cut off"),
        (lambda text: text.replace('"n_obs": 120', '"n_obs": 121'), "edited"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "version 4.*\nUpgrade"),
        (lambda text: "x,y\n1,2\n", "not a leastwise model"),
        (lambda text: "", "not a leastwise model"),
        (lambda text: '{"a":' * 100_000, "nests deeper"),
        (lambda text: '{"a":' * 40 + "1" + "}" * 40, "nests deeper"),
    ],
)
def test_a_damaged_file_is_named_as_such(folder, saved, damage, message):
    with pytest.raises(lw.DataError, match=message):
        loaded(folder, damage(saved["plain"]))


def places(value):
    """Every (container, key) in a JSON value, but for the far ends of long lists."""
    for key in value if isinstance(value, dict) else range(min(len(value), 2)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.sampled_from(sorted(FITS)), st.integers(0, 10**6), st.booleans(), ANY_JSON)
def test_any_edit_gives_a_model_or_our_error(folder, saved, name, place, removes, value):
    content = json.loads(saved[name])
    everywhere = list(places(content))
    container, key = everywhere[place % len(everywhere)]
    if removes:
        del container[key]
    else:
        container[key] = value
    with contextlib.suppress(lw.LeastwiseError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = loaded(folder, signed(content))
        assert len(model.terms) == len(model.coef) == len(model.std_error)
        assert model.summary()
        assert len(model.predict(FRAME)) == len(FRAME)


@given(st.binary(max_size=30))
def test_any_bytes_give_our_error(folder, data):
    with pytest.raises(lw.DataError):
        loaded(folder, b"{" + data)
