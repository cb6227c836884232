"""The stated limits on input. docs/limits.md lists them."""

from datetime import timedelta

URL_BYTES = 2**16 - 1  # the HTTP parser's own
HEADER_BYTES = 2**20
BODY_BYTES = 16 * 2**20
OBJECT_FIELDS = 1000
BATCH = 10_000
ID_BYTES = 256
TEXT_BYTES = 4096
DESCRIPTION_BYTES = 2**18
EMBEDDING = 4096  # numbers
FEATURES = 500
LIST_VALUES = 1000
CONTEXT_BYTES = 1024  # part of a primary key, and a PostgreSQL index entry holds about 2,700 bytes
EVENT_TYPES = 32
TYPE_BYTES = 64
RECENT_EVENTS = 5000  # of a user, which a list takes into account: more costs every list of a busy user
RATING_MAGNITUDE = 1e9
CLOCK_SKEW = timedelta(days=1)

LIST_LENGTH = 1000
LIST_OFFSET = 10_000
PAGE = 10_000
GROUP = 100
CONDITIONS = 50
BOOSTS = 20
PINS = 100
CAPS = 5
FIELDS = 50
CART = 1000
PAGE_ROWS = 20
CURSOR_DEPTH = 3000  # items, which then take about 6 KB of a URL
BOOST_FACTOR = 1000

SCENARIOS = 1000
ARMS = 10
SHOWN_DAYS = 90  # for which the record of a shown list is kept
STATS_DAYS = 1000

TOKEN_SECONDS = 30 * 86_400
TOKEN_RATE, TOKEN_BURST = 10, 100  # a second, and at once
TOKEN_BODY_BYTES = 2**16
TOKEN_DEPTH = 200

QUEUED_JOBS = 20
EXPORTS = 8  # each holds a database connection
WAITING_REQUESTS = 2000
WAITING_BYTES = 128 * 2**20
STALL_SECONDS = 20
SLOWEST_BYTES = 1000  # a second, on average over STALL_SECONDS

UPLOAD_BYTES = 2**30
UNPACKED_BYTES = 8 * 2**30
PACKING = 100  # how many times its own size a large file may unpack to
PARQUET_PACKING = 1000
SHEET_BYTES = 2**30
SHEET_CELLS = 20_000_000
LINE_BYTES = 16 * 2**20
COLUMNS = 1000
