"""Bring each catalogue up to date with the marked strings, and compile it.

It needs Babel but not GNU gettext. The exit status is 1 while a translation needs work.
"""

import io
import re
import sys
from pathlib import Path

from babel.messages import Catalog, mofile, pofile
from babel.messages.extract import DEFAULT_KEYWORDS, extract
from django.conf import settings
from django.utils.translation import templatize

REPOSITORY = Path(__file__).resolve().parents[1]
CATALOGUES = sorted(REPOSITORY.glob("agentdash/locale/*/LC_MESSAGES/django.po"))
KEYWORDS = DEFAULT_KEYWORDS | {
    "gettext_lazy": None,
    "gettext_noop": None,
    "ngettext_lazy": DEFAULT_KEYWORDS["ngettext"],
    "pgettext_lazy": DEFAULT_KEYWORDS["pgettext"],
    "npgettext_lazy": DEFAULT_KEYWORDS["npgettext"],
}
PLACEHOLDER_OR_TAG = re.compile(r"%(?:\(\w+\))?.?|<[^>]*>")


def main():
    settings.configure()
    marked, faults = find_marked(), []
    for path in CATALOGUES:
        catalogue = read(path)
        marked.creation_date = catalogue.creation_date
        catalogue.update(marked)
        with path.open("wb") as file:
            pofile.write_po(
                file, catalogue, width=0, no_location=True, sort_output=True, ignore_obsolete=True
            )
        path.with_suffix(".mo").write_bytes(compiled(read(path)))
        faults += [f"{catalogue.locale}: {fault}" for fault in list_faults(catalogue, marked)]
    sys.exit("\n".join(faults) or None)


def find_marked():
    marked = Catalog()
    for path in [*REPOSITORY.glob("agentdash/**/*.py"), *REPOSITORY.glob("templates/**/*.*")]:
        source = path.read_text("utf-8")
        if path.suffix != ".py":
            # Python's tokenizer would trip over a template's indentation.
            source = "\n".join(line.lstrip() for line in templatize(source).split("\n"))
        for _line, text, _comments, context in extract(
            "python", io.BytesIO(source.encode()), KEYWORDS
        ):
            marked.add(text, context=context)
    return marked


def list_faults(catalogue, marked):
    for wanted in _entries(marked):
        entry = catalogue.get(wanted.id, wanted.context)
        if entry is None or _forms(entry.id) != _forms(wanted.id):
            yield f"missing: {wanted.id!r}"
        elif not all(_forms(entry.string)):
            yield f"untranslated: {wanted.id!r}"
        elif entry.fuzzy:
            yield f"fuzzy: {wanted.id!r}"
        elif _placeholders(_forms(entry.string)[-1]) != _placeholders(_forms(wanted.id)[-1]):
            yield f"other placeholders or tags: {wanted.id!r}"
    for entry in [*_entries(catalogue), *catalogue.obsolete.values()]:
        if marked.get(entry.id, entry.context) is None:
            yield f"obsolete: {entry.id!r}"


def read(path):
    with path.open("rb") as file:
        return pofile.read_po(file, abort_invalid=True)


def compiled(catalogue):
    file = io.BytesIO()
    mofile.write_mo(file, catalogue)
    return file.getvalue()


def _entries(catalogue):
    """Without the header, whose id is empty."""
    return [entry for entry in catalogue if entry.id]


def _forms(text):
    return tuple(text) if isinstance(text, list | tuple) else (text,)


def _placeholders(text):
    return sorted(PLACEHOLDER_OR_TAG.findall(text))


if __name__ == "__main__":
    main()
