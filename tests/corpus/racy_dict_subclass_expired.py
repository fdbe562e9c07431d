"""check-then-act: a callback expires a checked key."""

import asyncio


class Logins(dict):
    def expire(self, user):
        del self[user]  # other


logins = Logins(ann=1)


async def logout(user):
    if user in logins:  # first
        asyncio.get_running_loop().call_soon(logins.expire, user)
        await asyncio.sleep(0)
        logins.pop(user)  # then


async def main():
    outcomes = await asyncio.gather(logout("ann"), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
