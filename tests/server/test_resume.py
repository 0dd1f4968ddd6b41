import signal
import time

from bract.audit import audit
from bract.proto.records import Challenge, End, Founding, Intake, Outcome, Update, Vote, Weighing
from support import SITES, TESTS, Federation, wait_for


def test_killed_parties_carry_on_to_the_same_model(finished, tmp_path):
    slow = {"sites.plant.attack": f"{TESTS / 'faults.py'}:Slow"}
    kills = [
        (Update, 1, ["ledger"]),
        (Intake, 1, ["server"]),
        (Outcome, 1, ["trade"]),
        (Weighing, 2, ["server", "ledger"]),
        (Challenge, 3, ["server"]),
        (Vote, 3, ["server", "evening"]),
    ]
    with Federation(tmp_path, settings=slow) as federation:
        federation.start_all()
        for kind, round, parties in kills:
            wait_for(lambda: federation.has(kind, round))  # noqa: B023
            for party in parties:
                federation.kill(party)
            for party in parties:
                federation.start(party)
        federation.finish()
    models = {audit(federation.folder(site)).log.transcript.run[End].model for site in SITES}
    assert models == {finished.summary.model_sha256}


def test_a_dealer_that_misses_the_deadline_still_deals(finished, tmp_path):
    with Federation(tmp_path, settings={"deadline": 3}) as federation:
        federation.start_all()
        wait_for((tmp_path / "exchange" / "parties" / "trade.json").exists)
        federation.processes["trade"].send_signal(signal.SIGSTOP)
        wait_for(lambda: federation.has(Founding, 0))
        time.sleep(4)
        federation.processes["trade"].send_signal(signal.SIGCONT)
        federation.finish()
    assert audit(federation.folder("trade")).log.transcript.run[End].model == finished.summary.model_sha256
