"""Read a report as its reader does."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """`text` is all that the page says, and `figures` what each drawing says, with its caption."""

    def __init__(self, html):
        super().__init__()
        self.text, self.figures, self.blocks = "", [], []
        self._tables, self._starts = [], {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self._starts[tag] = len(self.text)
        if tag == "table":
            self._tables.append([[]])
        elif tag == "tr":
            self._tables[-1].append([])

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        said = self.text[self._starts[tag] :]
        if tag in ("caption", "th", "td"):
            self._tables[-1][-1].append(said)
        elif tag == "figure":
            self.figures.append(said)
        elif tag == "pre":
            self.blocks.append(said)
        elif tag in ("text", "dt"):
            self.text += "\n"

    def table(self, words):
        """The first whose caption has these words, by row and column. Remarks are left out."""
        _, head, *rows = next(table for table in self._tables if words in table[0][0])
        return {row[0]: dict(zip(head, row, strict=True)) for row in rows if len(row) > 1}

    def figure(self, words):
        return next(figure for figure in self.figures if words in figure)
