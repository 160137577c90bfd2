"""Drives a temporary server with the module, and verifies its restore without the module's own tracking."""
import collections
import hashlib
import json
import os
import re
import subprocess
from pathlib import Path

import psycopg

from support import BUILD

DRIVER = BUILD / "tests/module/image_driver"
BLOCK_SIZE = 8192
SEGMENT_BLOCK_COUNT = 131072
PAGE_HEADER_SIZE = 24
FORK_SUFFIXES = ["", "_fsm", "_vm", "_init"]

TABLES_SQL = """
SELECT oid::regclass::text FROM pg_class
WHERE relkind IN ('r', 'm') AND relispopulated AND relpersistence <> 't'
  AND (oid >= 16384 OR relname IN ('pg_largeobject', 'pg_largeobject_metadata'))"""

# The page is NULL for a buffer that belongs to no relation.
BUFFERS_SQL = """
SELECT pg_relation_filepath(c.oid), relforknumber, relblocknumber,
       get_raw_page(c.oid::regclass::text, (ARRAY['main', 'fsm', 'vm', 'init'])[relforknumber + 1],
                    relblocknumber::int)
FROM pg_buffercache b LEFT JOIN pg_class c ON pg_relation_filenode(c.oid) = b.relfilenode
WHERE reldatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))"""


class DriverError(Exception):
    pass


def fetch_text_rows(connection, sql):
    """Returns each row as a tuple of (column, text) pairs, sorted by column and without the NULLs."""
    result = connection.execute(sql).pgresult
    names = [result.fname(column).decode() for column in range(result.nfields)]
    rows = ([result.get_value(row, column) for column in range(result.nfields)] for row in range(result.ntuples))
    return [tuple(sorted((name, bytes(cell).decode()) for name, cell in zip(names, row) if cell is not None))
            for row in rows]


class ImageServer:
    """A context manager. `arguments` are those of image_driver."""

    def __init__(self, *arguments, driver=DRIVER, environment=None):
        self.process = subprocess.Popen([driver, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        text=True, env={**os.environ, **(environment or {})})
        self.connections = []
        self.saved_files = self.saved_rows = None
        try:
            self.location = self.read_response()
        except DriverError:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.close_connections()
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def close_connections(self):
        while self.connections:
            self.connections.pop().close()

    def read_response(self):
        response = json.loads(self.process.stdout.readline())
        if "error" in response:
            raise DriverError(response["error"])
        return response

    def run_command(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self.read_response()

    def connect(self):
        connection = psycopg.connect(self.location["conninfo"], dbname=self.location["database"], autocommit=True,
                                     prepare_threshold=None, client_encoding="UTF8")
        self.connections.append(connection)
        return connection

    def clone(self):
        """Continues on a clone of the server."""
        self.close_connections()
        self.location = self.run_command("clone")

    @property
    def data_directory(self):
        return Path(self.location["data_directory"])

    def hash_files(self):
        """Returns a digest for each file of a relation and each relation map, except in the initial databases."""
        digests = {}
        with self.connect() as connection:
            initial_oids = [str(oid) for oid, in connection.execute(
                "SELECT oid FROM pg_database WHERE datname IN ('template0', 'template1', 'postgres')")]
        for path in [*self.data_directory.glob("base/*/*"), *self.data_directory.glob("global/*")]:
            if path.parent.name not in initial_oids and re.match(r"t?\d|pg_filenode", path.name):
                with path.open("rb") as file:
                    digests[str(path.relative_to(self.data_directory))] = hashlib.file_digest(file, "sha1").digest()
        return digests

    def select_rows(self):
        """Returns a Counter of (table, row)."""
        with self.connect() as connection:
            return collections.Counter((table, row) for table, in connection.execute(TABLES_SQL).fetchall()
                                       for row in fetch_text_rows(connection, f"SELECT * FROM ONLY {table}"))

    def save(self, setup):
        with self.connect() as connection:
            connection.execute("CREATE EXTENSION pageinspect; CREATE EXTENSION pg_buffercache")
            connection.execute(setup)
            # A lookup marks the index entries of dead catalog rows, so the verification would change buffers.
            catalogs = connection.execute("SELECT string_agg(relname, ',') FROM pg_class WHERE relkind = 'r' "
                                          "AND relnamespace = 'pg_catalog'::regnamespace").fetchone()[0]
            connection.execute(f"VACUUM (INDEX_CLEANUP ON) {catalogs}")
        self.run_command("save")
        self.saved_files = self.hash_files()
        self.saved_rows = self.select_rows()
        self.restore()

    def restore(self):
        return self.run_command("restore")

    def list_differing_buffers(self):
        differing_buffers = []
        with self.connect() as connection:
            buffers = connection.execute(BUFFERS_SQL, binary=True).fetchall()
        assert buffers
        for path, fork, block, page in buffers:
            assert page is not None, "a buffer belongs to no relation"
            segment, index = divmod(block, SEGMENT_BLOCK_COUNT)
            name = path + FORK_SUFFIXES[fork] + (f".{segment}" if segment else "")
            with (self.data_directory / name).open("rb") as file:
                saved_page = os.pread(file.fileno(), BLOCK_SIZE, index * BLOCK_SIZE)
            # A reader initializes the header of an all-zero page of a map.
            start = PAGE_HEADER_SIZE if fork != 0 and not any(saved_page) else 0
            if page[start:] != saved_page[start:]:
                differing_buffers.append((name, block))
        return differing_buffers

    def verify_storage(self):
        files = self.hash_files()
        assert {path for path, _ in files.items() ^ self.saved_files.items()} == set()
        assert self.list_differing_buffers() == []

    def restore_and_verify(self):
        """Restores the image, checks the difference and the storage, and returns the driver's response."""
        rows = self.select_rows()
        response = self.restore()
        for sign, expected_rows in (1, rows - self.saved_rows), (-1, self.saved_rows - rows):
            assert expected_rows == collections.Counter(
                (table, tuple(sorted(cells.items()))) for table, signed_rows in response["tables"].items()
                for row_sign, cells in signed_rows if row_sign == sign and table != "(definitions)")
        self.verify_storage()
        return response
