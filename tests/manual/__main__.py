"""Renews docs/instructions.md, the lists of chips and types, and the listings."""

from tests.manual import cann_types, chips, listings, reference

if __name__ == "__main__":
    reference.PAGE.write_text(reference.page(), encoding="utf-8")
    chips.PAGE.write_text(chips.renewed(chips.PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    text = cann_types.renewed(cann_types.PAGE.read_text(encoding="utf-8"))
    cann_types.PAGE.write_text(text, encoding="utf-8")
    for page in listings.pages():
        page.write_text(listings.renewed(page.read_text(encoding="utf-8")), encoding="utf-8")
