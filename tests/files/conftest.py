import pytest

from penchant.files.importing import import_file
from penchant.schemas.catalogue import ItemsQuery
from penchant.schemas.fields import Page
from penchant.schemas.files import ImportOptions
from penchant.schemas.ratings import RatingsQuery
from penchant.settings import Settings
from penchant.store import items, ratings, state, users
from penchant.store.schema import migrate
from tests.support import world


class Importer:
    """A database that files are imported into, in this process."""

    def __init__(self, db, folder):
        self.db, self.path = db, folder / "file"

    def load(self, content, kind="ratings", **options):
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.run(kind, **options)

    def run(self, kind="ratings", progress=lambda *_: None, **options):
        """Imports what is at `path`."""
        with self.path.open("rb") as file:
            return import_file(self.db, file, kind, ImportOptions(**options), progress)

    def refusal(self, error, content, kind="ratings", **options):
        before = self.db.peek(state.stats)
        with pytest.raises(error) as raised:
            self.load(content, kind, **options)
        assert self.db.peek(state.stats) == before
        return str(raised.value)

    def ratings(self):
        return self.db.peek(ratings.page, RatingsQuery(limit=10_000)).ratings

    def triples(self):
        return {(row.user, row.item, row.rating) for row in self.ratings()}

    def items(self):
        return {entry.item: entry for entry in self.db.peek(items.page, ItemsQuery(limit=10_000)).items}

    def users(self):
        return {entry.user: entry.features for entry in self.db.peek(users.page, Page(limit=10_000)).users}


@pytest.fixture(scope="session")
def one_database(tmp_path_factory):
    db = migrate(Settings(_env_file=None, data_dir=tmp_path_factory.mktemp("files"), database_url=None))
    yield db
    db.close()


@pytest.fixture
def importer(one_database, tmp_path):
    """Empty, on SQLite: for what does not depend on the database."""
    one_database.write(world.empty)
    return Importer(one_database, tmp_path)


@pytest.fixture
def each_importer(site, tmp_path):
    """On each database in turn."""
    db = migrate(Settings(_env_file=None, **site.settings))
    yield Importer(db, tmp_path)
    db.close()
