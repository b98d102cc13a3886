"""Two ends of a stream, joined directly."""

import asyncio

import pytest

from caraway.errors import CarawayError, NotFound
from caraway.protocol.multiplexing import LARGEST_PIECE, PIECE_OVERHEAD, WINDOW, Stream, StreamBroken
from caraway.protocol.streams import Frame, FrameKind


def pair():
    near = Stream(1, lambda frame: far.receive(Frame.decode(frame.encode())))
    far = Stream(1, lambda frame: near.receive(Frame.decode(frame.encode())))
    return near, far


async def pieces_of(stream):
    pieces = []
    while piece := await stream.read():
        pieces.append(piece)
    return pieces


def test_pieces_keep_their_boundaries_and_one_direction_ends_alone():
    async def check():
        near, far = pair()
        for data in (b"a", b"", b"bc", bytes(LARGEST_PIECE + 1)):
            await near.write(data)
        await near.write_eof()
        assert await pieces_of(far) == [b"a", b"bc", bytes(LARGEST_PIECE), b"\0"]
        await far.write(b"answer")
        far.close()
        assert await pieces_of(near) == [b"answer"]
        await near.closed()

    asyncio.run(check())


@pytest.mark.parametrize("size", [1, 1000, LARGEST_PIECE])
def test_a_writer_waits_a_window_ahead_of_its_reader_and_goes_on_as_that_reads(size):
    most = WINDOW // (size + PIECE_OVERHEAD)
    written = []

    async def write(stream):
        for number in range(3 * most):
            piece = bytes([number % 256]) * size
            await stream.write(piece)
            written.append(piece)
        await stream.write_eof()

    async def check():
        near, far = pair()
        writing = asyncio.create_task(write(near))
        await asyncio.sleep(0)
        assert (len(written), near.is_writing) == (most, True)
        assert await pieces_of(far) == written
        await writing

    asyncio.run(check())


@pytest.mark.parametrize("error", [NotFound("no: such"), StreamBroken("gone"), CarawayError("odd")])
def test_an_error_comes_after_the_data_and_frees_a_waiting_writer(error):
    async def check():
        near, far = pair()
        writing = asyncio.create_task(near.write(bytes(2 * WINDOW)))
        await asyncio.sleep(0)
        await far.write(b"part")
        far.close(error)
        assert await near.read() == b"part"
        for waiting in (near.read(), writing, near.closed()):
            with pytest.raises(CarawayError) as raised:
                await waiting
            assert (type(raised.value), str(raised.value)) == (type(error), str(error))

    asyncio.run(check())


def test_a_peer_that_ignores_the_window_is_cut_off():
    async def check():
        near, far = pair()
        for _ in range(100):
            far.receive(Frame(FrameKind.DATA, 1, bytes(LARGEST_PIECE)))
        with pytest.raises(StreamBroken, match="had room for"):
            await near.read()
        assert far.is_closed

    asyncio.run(check())


@pytest.mark.parametrize("data", [b"", b"\3short", b"\x63" + bytes(8)])
def test_what_is_no_frame_is_refused(data):
    with pytest.raises(ValueError, match=r"frame|FrameKind"):
        Frame.decode(data)
