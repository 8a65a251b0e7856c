"""Renews docs/instructions.md, and the listings in the other pages: python -m tests.manual"""

from tests.manual import listings, reference

if __name__ == "__main__":
    reference.PAGE.write_text(reference.page(), encoding="utf-8")
    for page in listings.pages():
        page.write_text(listings.renewed(page.read_text(encoding="utf-8")), encoding="utf-8")
