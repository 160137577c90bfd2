"""A client that sends exactly the protocol messages that the caller builds.

query(), parse(), bind(), describe(), close() and execute() each return the protocol message of that name, as bytes.
"""
import _socket as socket  # importing the wrapper would double the startup time
import os
import struct


def build_message(kind, body=b""):
    return kind.encode() + struct.pack("!I", len(body) + 4) + body


def encode_string(value):
    return value.encode() + b"\0"


def query(sql):
    return build_message("Q", encode_string(sql))


def parse(sql, name="", types=()):
    type_list = struct.pack(f"!H{len(types)}I", len(types), *types)
    return build_message("P", encode_string(name) + encode_string(sql) + type_list)


def bind(*values, name="", portal="", binary=False):
    data = b"".join(struct.pack("!i", -1) if value is None else struct.pack("!i", len(value)) + value
                    for value in values)
    return build_message("B", encode_string(portal) + encode_string(name) + struct.pack("!HHH", 1, binary, len(values))
                         + data + b"\0\0")


def describe(kind, name=""):
    return build_message("D", kind.encode() + encode_string(name))


def close(kind, name=""):
    return build_message("C", kind.encode() + encode_string(name))


def execute(portal="", rows=0):
    return build_message("E", encode_string(portal) + struct.pack("!I", rows))


def build_statement(sql, *values):
    """Returns the Parse, Bind and Execute messages of one statement."""
    return parse(sql) + bind(*values) + execute()


SYNC, FLUSH = build_message("S"), build_message("H")


def open_socket():
    connection = socket.socket()
    connection.connect((os.environ["PGHOST"], int(os.environ["PGPORT"])))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def parse_fields(body):
    return {field[:1].decode(): field[1:].decode() for field in body.split(b"\0") if field}


class Client:
    def __init__(self, password=None, version=3 << 16, connection=None, **parameters):
        self.socket = connection or open_socket()
        self.input = open(self.socket.fileno(), "rb", closefd=False)
        parameters = {"user": os.environ["PGUSER"], "database": os.environ["PGDATABASE"], **parameters}
        pairs = b"".join(encode_string(name) + encode_string(value) for name, value in parameters.items())
        body = struct.pack("!I", version) + pairs + b"\0"
        self.startup_responses = self.exchange(build_message("", body), "R")
        if self.startup_responses[-1] == ("R", struct.pack("!I", 3)):
            self.socket.sendall(build_message("p", encode_string(password or os.environ["PGPASSWORD"])))
        self.startup_responses += self.exchange(b"")

    def exchange(self, data, until="Z"):
        """Sends `data`, and returns the responses up to one whose type is in `until`, or up to end of file."""
        self.socket.sendall(data)
        messages = []
        while not (messages and messages[-1][0] in until) and (header := self.input.read(5)):
            messages.append((header[:1].decode(), self.input.read(struct.unpack("!I", header[1:])[0] - 4)))
        return messages

    def fetch_value(self, sql):
        """Returns the first value of a simple Query, or None. Raises RuntimeError with the SQLSTATE of an error."""
        responses = dict(self.exchange(query(sql))[::-1])
        if "E" in responses:
            raise RuntimeError(parse_fields(responses["E"])["C"])
        return responses["D"][6:].decode() if "D" in responses else None
