from html.parser import HTMLParser

import pytest


class Page(HTMLParser):
    """The tags of a page, and its text by the id of the section."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self._section = [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag in ("section", "header", "style"):
            self._section = dict(attributes).get("id", tag)

    def handle_data(self, data):
        words = [self.text.get(self._section, ""), *data.split()]
        self.text[self._section] = " ".join(words).strip()


@pytest.fixture
def page(project, tmp_path):
    """Opens the report of the latest run."""

    def open_page():
        done = project.flue("show", "--html", tmp_path / "report.html")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return open_page
