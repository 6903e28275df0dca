"""Groups pages with endless ids under their routes, such as /orders/{id}."""

import re
from collections.abc import Iterable
from functools import lru_cache

from foretrail.errors import InputError
from foretrail.pages import clean_page, is_too_long

MAX_TEMPLATES = 2000

# As Django's regular expressions, Flask and Django, and Starlette write them.
_PLACEHOLDER = re.compile(
    r"\(\?P<(?P<group>\w+)>[^()]*\)|<(?:(?P<kind>\w+)(?:\([^()]*\))?:)?(?P<name>\w+)>|\{(?P<word>\w+)(?::(?P<type>\w+))?\}"
)
_NAME = re.compile(r"\{(\w+)\}")


class Templates:
    """Of several that match, the one with the fewest placeholders wins, so /orders/new may stand beside /orders/{id}.

    >>> templates = Templates(["/orders/<int:id>", "/orders/new", "/files/{name:path}"])
    >>> [templates.apply(page) for page in ("/orders/83421?tab=2", "/orders/new?from=2", "/files/a/b", "/orders/1/pay")]
    ['/orders/{id}', '/orders/new?from=2', '/files/{name}', '/orders/1/pay']
    """

    def __init__(self, routes: Iterable[str] = ()) -> None:
        self._patterns: dict[str, str] = {}
        self._ordered: list[str] = []
        self._matcher: re.Pattern[str] | None = None
        for route in routes:
            if not route.startswith("/") or re.search("[{}<>]", _PLACEHOLDER.sub("", route)):
                raise InputError(f"a template is a path such as /orders/{{id}}, not {route!r}")
            self.add(route)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def add(self, route: str) -> str | None:
        """Returns the page that the route stands for, or None if it has no placeholder."""
        if is_too_long(route):
            return None
        template, pattern = _parse(route)
        if template not in self._patterns and len(self._patterns) < MAX_TEMPLATES:
            self._patterns[template], self._matcher = pattern, None
        return template if is_template(template) else None

    def apply(self, page: str) -> str:
        if not self._patterns:
            return page
        if self._matcher is None:
            self._ordered = sorted(self._patterns, key=lambda template: (template.count("{"), -len(template)))
            self._matcher = re.compile("|".join(f"({self._patterns[template]})" for template in self._ordered))
        match = self._matcher.fullmatch(page.partition("?")[0])
        template = self._ordered[match.lastindex - 1] if match and match.lastindex else page
        return template if is_template(template) else page


def is_template(page: str) -> bool:
    return "{" in page


@lru_cache(maxsize=MAX_TEMPLATES)
def _parse(route: str) -> tuple[str, str]:
    rests = {
        match["name"] or match["word"]
        for match in _PLACEHOLDER.finditer(route)
        if "path" in match.group("kind", "type")
    }
    plain = _PLACEHOLDER.sub(lambda match: "{" + (match["group"] or match["name"] or match["word"]) + "}", route)
    template = clean_page("/" + plain.replace("^", "").removesuffix("$").partition("?")[0])
    segments: list[str] = []
    for segment in template.split("/"):
        # One wildcard a segment, and one that spans segments a template, keep matching linear.
        start, *names = _NAME.split(segment)
        spans = bool(names) and names[0] in rests and not any(".+" in each for each in segments)
        segments.append(re.escape(start) + ((".+" if spans else "[^/]+") + re.escape(names[-1]) if names else ""))
    return template, "/".join(segments)
