import copy

from hypothesis import given
from hypothesis import strategies as st

from axon_nb.core.calls import Call, Continues
from axon_nb.core.errors import UsageError
from axon_nb.core.recordings import Recording, pack, unpack
from axon_nb.core.turns import Entry, Turn

TURN = Turn((Entry("thinking", "hm", data={"provider": {"signature": "SIGNED"}}),), request_hash="ab")
CALL = Call("turn", "t", source="cd", turn=TURN.id, ref="x", continues=Continues(2, "a.ipynb"), stale=True)
PACKED = pack([Recording(CALL, TURN)])
ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


def test_provider_data_stays_out_and_the_rest_comes_back():
    assert "SIGNED" not in repr(PACKED)
    assert pack(unpack(PACKED)) == PACKED


@given(st.integers(0, len(list(slots(PACKED))) - 1), ANY)
def test_any_damage_is_refused_or_harmless(at, value):
    damaged = copy.deepcopy(PACKED)
    holder, key = list(slots(damaged))[at]
    holder[key] = value
    try:
        read = unpack(damaged)
    except UsageError as error:
        assert "malformed" in str(error) or "newer" in str(error)
    else:
        assert pack(unpack(pack(read))) == pack(read)
