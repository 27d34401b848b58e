"""Encrypted sessions, built from the sizes of what they say. The layouts are OpenSSL's."""

from tests.packets.build import ACK, FIN, Connection
from tests.protocols.samples import client_hello, tls_record, vector

OVERHEADS = {"1.3": 17, "gcm": 24, "chacha": 16}


def record(size, kind=23):
    return bytes([kind, 3, 3]) + vector(2, bytes(size))


class Encrypted(Connection):
    def __init__(self, port=8883, cipher="1.3", websocket=False, **options):
        super().__init__(port, **options)
        self.cipher, self.websocket, self.frames = cipher, websocket, (0, 0)

    def handshake(self, alpn=None, tickets=2, certificate=False):
        self.open().send(tls_record(client_hello(alpn=alpn)))
        if self.cipher == "1.3":
            self.reply(record(122, 22) + record(1, 20) + b"".join(map(record, (23, 805, 281, 69))))
            flight = (900, 281, 69) if certificate else (69,)
            self.send(record(1, 20) + b"".join(map(record, flight)))
            self.reply(*[record(250)] * tickets)
        else:
            finished = record(1, 20) + record(16 + OVERHEADS[self.cipher], 22)
            self.reply(record(65, 22) + record(800, 22)).send(record(37, 22) + finished)
            self.reply(record(186, 22) + finished)
        if self.websocket:
            self.says(180).hears(160).frames = (6, 2)
        return self

    def _records(self, sizes, side):
        return (record(size + self.frames[side] + OVERHEADS[self.cipher]) for size in sizes)

    def says(self, *sizes):
        return self.send(*self._records(sizes, 0))

    def hears(self, *sizes):
        return self.reply(*self._records(sizes, 1))

    def logs_in(self, size=48, answer=4, **options):
        return self.handshake(**options).says(size).hears(answer)

    def hung_up_on(self):
        self.reply(record(19) if self.cipher == "1.3" else record(2 + OVERHEADS[self.cipher], 21))
        return self.segment(1, FIN | ACK).segment(0, FIN | ACK).segment(1, ACK)
