"""check-then-act: two joiners each create a room in a WeakValueDictionary."""

import asyncio
import weakref


class Room:
    def __init__(self, history):
        self.history = history


class Lobby:
    def __init__(self):
        self._rooms = weakref.WeakValueDictionary()

    async def _load_history(self, name):
        await asyncio.sleep(0)
        return [f"welcome to {name}"]

    async def room(self, name):
        room = self._rooms.get(name)  # first
        if room is None:
            room = Room(await self._load_history(name))
            self._rooms[name] = room  # other, then
        return room


async def main():
    lobby = Lobby()
    one, two = await asyncio.gather(lobby.room("general"), lobby.room("general"))
    print("SYMPTOM" if one is not two else "CLEAN")


asyncio.run(main())
