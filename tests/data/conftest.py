import pytest

from ppl_models import read_table


@pytest.fixture
def read_text(tmp_path):
    """Read text, in which " / " ends a line, as if from a file."""

    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.replace(" / ", "\n").encode())
        return read_table(path, **options)

    return read
