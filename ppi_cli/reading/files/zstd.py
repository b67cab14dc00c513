"""A zstd stream that notices when it is cut short, which the library's own reader does not."""

import io
from collections.abc import Iterator
from typing import IO, Any

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# Each piece is expanded whole, and repetitive text expands ten-thousandfold.
PIECE_BYTES = 2**12


class ZstdReader(io.RawIOBase):
    def __init__(self, compressed: IO[bytes]) -> None:
        self._pieces = _expanded(compressed)
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._unread))
        buffer[:count] = self._unread[:count]
        self._unread = self._unread[count:]
        return count


def _expanded(compressed: IO[bytes]) -> Iterator[bytes]:
    import zstandard  # only those who read zstd wait for the import

    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    try:
        while piece := (frame.eof and frame.unused_data) or compressed.read(PIECE_BYTES):
            if frame.eof:
                frame = decompressor.decompressobj()
            if text := frame.decompress(piece):
                yield text
    except zstandard.ZstdError as error:
        raise OSError(str(error)) from error
    if not frame.eof:
        raise EOFError("the zstd stream ends early")
