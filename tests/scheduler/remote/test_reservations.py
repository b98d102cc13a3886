"""Which thread has which launches."""

import pytest

from scheduler.models import Launch
from scheduler.remote.grid import reservations
from scheduler.remote.grid.reservations import MOST_AT_A_RESOURCE, Reservation


@pytest.fixture(autouse=True)
def none_held(monkeypatch):
    monkeypatch.setattr(reservations, "_active", set())


def launches(*ids, resource="condor ap cm"):
    return [Launch(id=key, owner_id=1, resource=resource) for key in ids]


def test_launches_do_not_wait_behind_a_long_transfer():
    first, second, running = batch = launches(1, 2, 3)
    reservation = Reservation(batch)
    assert reservation.acquire()
    assert reservations.reserved_ids() == {1, 2, 3}
    assert reservation.begin_transfers([first, second], seconds=-1)
    assert reservations.reserved_ids() == {1}
    assert reservation.advance_to([second, running]) == []


def test_transfers_that_fill_a_resource_leave_room_for_polls_and_for_other_resources():
    def transfer(batch):
        reservation = Reservation(batch)
        assert reservation.acquire()
        return reservation.begin_transfers(batch, seconds=5)

    assert all(transfer(launches(key)) for key in range(MOST_AT_A_RESOURCE))
    assert not transfer(launches(100))
    assert transfer(launches(101, resource="ec2 url"))
