"""lost-update: a value read in `__init__` is written back by a later method."""

import asyncio


class Document:
    text = ""


class Edit:
    def __init__(self, document):
        self.document = document
        self.base = document.text  # first

    def commit(self, suffix):
        self.document.text = self.base + suffix  # other, then


async def append(document, suffix):
    edit = Edit(document)
    await asyncio.sleep(0)
    edit.commit(suffix)


async def main():
    document = Document()
    await asyncio.gather(append(document, "a"), append(document, "b"))
    print("SYMPTOM" if document.text != "ab" else "CLEAN")


asyncio.run(main())
