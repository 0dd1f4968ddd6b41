from bract.proto.charter import sha256
from bract.server.payloads import Payloads

LARGE = [b"a" * 2**21, b"b"]


def names(folder):
    return [path.name for path in folder.iterdir()]


def test_a_large_payload_that_is_not_kept_leaves_no_file(tmp_path):
    payload = Payloads(tmp_path).gather(LARGE)
    assert (bytes(payload), len(names(tmp_path))) == (b"".join(LARGE), 1)
    del payload
    assert names(tmp_path) == []


def test_a_payload_in_use_outlasts_its_discarding(tmp_path):
    shelf = Payloads(tmp_path)
    digest, arriving = shelf.keep(shelf.gather(LARGE)), shelf.gather(LARGE[::-1])
    assert digest == sha256(b"".join(LARGE))
    being_sent = shelf[digest]
    shelf.keep_only(())
    assert bytes(being_sent) == b"".join(LARGE)
    del being_sent
    kept = shelf.keep(arriving)
    del arriving
    assert names(tmp_path) == [kept]


def test_a_restart_removes_what_was_half_received(tmp_path):
    earlier = Payloads(tmp_path)
    digest, _half = earlier.keep(b"whole"), earlier.gather(LARGE)
    Payloads(tmp_path).sweep()
    assert names(tmp_path) == [digest]
