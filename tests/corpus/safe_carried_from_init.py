"""The edit is created after the await."""

import asyncio


class Document:
    text = ""


class Edit:
    def __init__(self, document):
        self.document = document
        self.base = document.text

    def commit(self, suffix):
        self.document.text = self.base + suffix


async def append(document, suffix):
    await asyncio.sleep(0)
    edit = Edit(document)
    edit.commit(suffix)


async def main():
    document = Document()
    await asyncio.gather(append(document, "a"), append(document, "b"))
    print("SYMPTOM" if document.text != "ab" else "CLEAN")


asyncio.run(main())
