"""A project's notes, as a user reaches them and as a scripted model does."""

from support.model_server import call


def memory(action, **arguments):
    return call("memory", action=action, **arguments)


class Notes:
    def __init__(self, rpc, folder):
        self.rpc, self.folder = rpc, str(folder)

    @classmethod
    async def of(cls, box, **notes):
        made = cls(await box.rpc(), box.project)
        for name, text in notes.items():
            await made.call("set", name=name, text=text)
        return made

    async def call(self, verb, **params):
        return await self.rpc.call(f"memory/{verb}", folder=self.folder, **params)

    async def error(self, verb, **params):
        return await self.rpc.error(f"memory/{verb}", folder=self.folder, **params)

    async def replace(self, name, text):
        await self.call("set", name=name, text=text, version=(await self.call("get", name=name))["version"])

    async def texts(self):
        names = [note["name"] for note in (await self.call("list"))["notes"]]
        return {name: (await self.call("get", name=name))["text"] for name in names}

    async def search(self, query):
        return (await self.call("search", query=query))["hits"]
