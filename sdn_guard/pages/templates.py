"""Fill in a page. Whatever is not marked safe in the template is escaped."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from sdn_guard import __version__


def fill(template: str, **values: object) -> str:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    return templates.get_template(template).render(version=__version__, **values)
