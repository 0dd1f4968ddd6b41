"""The pages' templates. What they are given stays text."""

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(str(__package__), ""),
    autoescape=True,
    trim_blocks=True,
    undefined=jinja2.StrictUndefined,
)
