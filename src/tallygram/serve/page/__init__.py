"""The page on which people try the models. It is one response, and loads nothing else."""

from importlib.resources import files

from tallygram.classify.analyse.highlight import shared_style

POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; frame-ancestors 'none'"
)


def page_html() -> str:
    html, css, script = (
        files(__package__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    return html.format(style=shared_style() + css, script=script)
