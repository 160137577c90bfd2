"""A small web service with a pool, whose handler each test supplies."""
import pytest

from support.programs import build_actor_flags
from support import ROOT, find_free_port

ONE_BOOKING_INVARIANT = ("--invariant", "SELECT count(*) = count(DISTINCT room) FROM bookings")
SCHEMA = (ROOT / "examples/programs/schema.sql").read_text()

# Each request runs the test's handle_request() in a thread, or sequentially if SINGLE_THREADED is set. That function
# returns a true value if it has already sent the response. POOL limits the connections.
SERVICE = """
import http.server, queue, threading, time
from wire import *
pool, waiters = [Client() for _ in range(int(os.environ.get('POOL', 3)))], []
pool_lock = threading.Lock()
class PooledConnection:
    def __enter__(self):
        waiter = queue.Queue()
        with pool_lock:
            waiter.put(pool.pop()) if pool else waiters.append(waiter)
        self.client = waiter.get()
        return self.client
    def __exit__(self, *_):
        with pool_lock:
            waiters.pop(0).put(self.client) if waiters else pool.append(self.client)
def fetch_value(sql):
    with PooledConnection() as client:
        return client.fetch_value(sql)
def book_room(guest, fetch_value):
    if fetch_value("SELECT guest FROM bookings WHERE room = 'red'") is None:
        fetch_value(f"INSERT INTO bookings (room, guest) VALUES ('red', '{guest}')")
class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass
    def respond(self):
        self.send_response(200); self.send_header('Content-Length', '0'); self.end_headers()
    def do_GET(self):
        self.respond()
    def do_POST(self):
        try:
            if not handle_request(self.path[1:], self):
                self.respond()
        except RuntimeError as error:
            print('failed with', error, flush=True); self.send_error(500)
%s
server_class = http.server.HTTPServer if 'SINGLE_THREADED' in os.environ else http.server.ThreadingHTTPServer
server_class(('127.0.0.1', int(os.environ['PORT'])), Handler).serve_forever()
"""
RACY_HANDLER = "def handle_request(guest, _): book_room(guest, fetch_value)"


@pytest.fixture
def service_flags(workspace):
    """A function that returns the flags for a service and its requests."""
    workspace.write_schema(SCHEMA)
    workspace.variables["PORT"] = port = str(find_free_port())

    def make_flags(service, *paths, curl="curl -sf", late_work_seconds=0, **variables):
        """`late_work_seconds` is the time to wait for statements that the service sends after its response."""
        workspace.variables.update(variables)
        command = service if service.startswith("node") else workspace.write_python(SERVICE % service)
        requests = [f"{curl} -XPOST http://127.0.0.1:{port}/{path}" for path in paths or ("ana", "bo")]
        return ("--service", command, "--ready", f"curl -sf http://127.0.0.1:{port}/",
                f"--late-work={late_work_seconds}", *build_actor_flags(*requests))

    return make_flags
