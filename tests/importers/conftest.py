import pytest

from rensou.importers.plan import ImportPlan


@pytest.fixture
def import_files(tmp_path):
    """Return a function that imports strings, bytes or paths and returns the events and summary."""

    def run_import(*contents, user="me", **options):
        plan = ImportPlan(user=user, **options)
        for content in contents:
            path = content
            if isinstance(content, str | bytes):
                path = tmp_path / "export"
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            plan.add_file(path)
        return list(plan.generate_events()), plan.build_summary()

    return run_import
