"""VS Code's workbench in a browser, as a person uses it."""

import json
from pathlib import Path

from playwright.async_api import expect

DIST = Path(__file__).parents[2] / "clients" / "vscode" / "dist"

SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "files.autoSave": "off",
    "json.schemaDownload.enable": False,
    "remote.autoForwardPorts": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}


class Editor:
    def __init__(self, page, url, data):
        self.page, self._url, self._data = page, url, data
        self.panel = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        self.status = page.locator('[id="harness.harness.approvals"]')
        self.diff = page.locator(".monaco-diff-editor")
        self.dialog = page.locator(".monaco-dialog-box")
        self.toasts = page.locator(".notifications-toasts")
        self.choices = page.locator(".quick-input-list .monaco-list-row")
        # The workbench logs errors of its own, so only the panel's count.
        self.complaints = []
        page.on("pageerror", lambda error: self._on_console(error.stack or "", error.message))
        page.on(
            "console", lambda line: line.type == "error" and self._on_console(line.location["url"], line.text)
        )

    def _on_console(self, where, what):
        if "dist/panel." in where:
            self.complaints.append(what)

    def set_for_machine(self, settings):
        self._write("Machine", settings)

    def _write(self, scope, settings):
        (self._data / scope).mkdir(exist_ok=True)
        (self._data / scope / "settings.json").write_text(json.dumps(settings))

    async def another_window(self):
        return Editor(await self.page.context.browser.new_page(), self._url, self._data)

    async def open(self, file=None, theme="Default Dark Modern", folder=None):
        self._write("User", SETTINGS | {"workbench.colorTheme": theme})
        await self.page.goto(f"{self._url.partition('?')[0]}?folder={folder}" if folder else self._url)
        await expect(self.status).to_be_visible(timeout=60_000)
        if file:
            await self.page.get_by_role("treeitem", name=file).dblclick()
            await self.page.locator(".editor-instance .view-line").first.click()
            await self.page.keyboard.press("Control+Home")

    def tab(self, name):
        return self.page.locator(".tabs-container .tab", has_text=name)

    def button(self, name):
        """A button in the title bar of the active editor."""
        return self.page.locator(".editor-actions").get_by_role("button", name=name)

    async def command(self, name):
        await self.page.locator(".command-center-center").click()
        await self.page.locator(".quick-input-box input").fill(f">{name}")
        await self.choices.filter(has_text=name).first.click()

    async def answer(self, prompt, text):
        await expect(self.page.locator(".quick-input-message")).to_contain_text(prompt)
        await self.page.locator(".quick-input-box input").fill(text)
        await self.page.keyboard.press("Enter")

    async def say(self, text):
        await self.panel.get_by_label("Message").fill(text)
        await self.panel.get_by_role("button", name="Send", exact=True).click()

    async def shows(self, text):
        await expect(self.panel.get_by_label("Transcript")).to_contain_text(text)

    async def widen_panel(self, width):
        bar = await self.page.locator(".part.sidebar").bounding_box()
        await self.page.mouse.move(bar["x"] + bar["width"], 300)
        await self.page.mouse.down()
        await self.page.mouse.move(bar["x"] + width, 300)
        await self.page.mouse.up()

    async def screenshot(self, name):
        await self.page.screenshot(path=DIST / "screenshots" / f"{name}.png")
